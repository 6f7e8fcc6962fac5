"""Tries edits of the user's source. Each needs the workload traced again, so each is a patched copy of its own."""

import math
from collections.abc import Callable

from hloprobe.commands.fix import measure_patch
from hloprobe.commands.fix.spellings import patches
from hloprobe.patch import source_edits
from hloprobe.patch.source_edits.site import Choice, Site
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.goals import Leaders, PatchHolds
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE, Setting
from hloprobe.study.findings.finding import subjects
from hloprobe.study.objectives import rough_speedup
from hloprobe.study.opened_modules import open_baseline
from hloprobe.study.study import Study
from hloprobe.study.usage import Usages
from hloprobe.verdicts.outcomes import Outcome, outcomes

# Tracing again costs more than another compile does, so an edit must promise this share of the time.
LEAST_PROMISE = 0.1
MAX_SITES = 6


def sites(study: Study, for_memory: bool) -> list[Site]:
    """Returns the places worth editing, in the module that takes the most time or memory."""
    if study.run.captures[0].written_in == "tensorflow":
        return []
    modules = subjects(open_baseline(study), study)
    if for_memory:
        main = max(modules, key=lambda module: module.memory.peak_bytes if module.memory else 0)
    else:
        main = max(modules, key=lambda module: module.part_of_the_time)
    found = source_edits.sites(Usages(main), for_memory)
    return [site for site in found if for_memory or site.promise * main.part_of_the_time >= LEAST_PROMISE][:MAX_SITES]


def edited(context: Context, choices: list[Choice], beside: Setting | None = None) -> Outcome | None:
    """Compiles a copy with these edits and that setting's patch, and times it briefly. None if they do not combine."""
    run, edits = context.run, tuple(choice.edit for choice in choices)
    beside = beside or run.setting(BASELINE)
    copy = next((s for s in run.header.settings if s.patch_of == beside.name and s.edits == edits), None)
    if copy is None:
        inserts = [insert for choice in choices for insert in choice.inserts]
        if not (files := next(patches(Study(run), beside, inserts), [{}])[0]):
            return None
        copy = measure_patch.captured(context, beside, files, edits)
    compile_all(context, [copy])
    race(context, [copy], Leaders(context.options.min_effect))
    return outcomes(run)[copy.name]


def best_choices(
    context: Context, found: list[Site], gain_of: Callable[[Outcome], float], worth: float, deadline: float = math.inf
) -> list[Choice]:
    """Goes through the places in turn, and keeps at each the choice that gains most, if it gains `worth` more.

    A place's choices are tried until one does worse than the one before it.
    """
    kept: list[Choice] = []
    best = 1.0
    for site in found:
        earlier, previous = kept, 0.0
        for choice in site.choices:
            if context.executor.now() >= min(deadline, context.budget.deadline):
                return kept
            outcome = edited(context, [*earlier, choice])
            gain = gain_of(outcome) if outcome else 0.0
            if gain > worth * best:
                kept, best = [*earlier, choice], gain
            elif gain < previous:
                break
            previous = gain
    return kept


def for_speed(context: Context, deadline: float) -> list[Choice]:
    found = sites(Study(context.run), for_memory=False) if measure_patch.may_run_a_copy(context) else []
    return best_choices(context, found, rough_speedup, 1 + 2 * context.options.min_effect, deadline)


def confirmed(context: Context, outcome: Outcome) -> Outcome:
    """Times an edited copy until its gain can be promised, or cannot."""
    race(context, context.run.promote([outcome.setting]), PatchHolds(context.options.min_effect))
    return outcomes(context.run)[outcome.name]

"""`fix --objective memory`: searches edits and donations for the smallest peak, by the compiler's count."""

from hloprobe.commands.fix import edit_search, measure_patch
from hloprobe.interventions import Donate
from hloprobe.platforms import offline
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.goals import HowDifferent
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE, Setting
from hloprobe.study.findings.carried import is_kept
from hloprobe.study.findings.donation import undonated_state
from hloprobe.study.findings.finding import subjects
from hloprobe.study.opened_modules import open_baseline, open_setting
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import Outcome, outcomes

# A checkpoint adds one forward pass, or a third of a step. This leaves room for noise.
MAX_SLOWDOWN = 1.5
# Each further edit must make the peak this many times smaller. While the program does not fit, the second will do.
WORTH, WORTH_TO_FIT = 1.1, 1.02


def search(context: Context) -> None:
    run = context.run
    race(context, [], context.any_faster)
    before, room = peak_bytes(Study(run), BASELINE), offline.memory_bytes(run.header.source.target)
    if not before:
        return

    def gain_of(outcome: Outcome) -> float:
        after = peak_bytes(Study(run), outcome.name) if is_acceptable(outcome) else None
        return before / after if after else 0.0

    may_edit, worth = measure_patch.may_run_a_copy(context), WORTH_TO_FIT if room and before > room else WORTH
    sites = edit_search.sites(Study(run), for_memory=True) if may_edit else []
    kept = edit_search.best_choices(context, sites, gain_of, worth)
    finalists = [edit_search.edited(context, kept)] if kept else []
    # Where two places reach the same peak, an edit of either alone saves nothing.
    passed_over = [site.choices[0] for site in sites if not any(choice in kept for choice in site.choices)]
    if len(passed_over) > 1 and context.budget.left > 0:
        together = edit_search.edited(context, kept + passed_over)
        if together and gain_of(together) > worth * max((gain_of(o) for o in finalists if o), default=1):
            kept, finalists = kept + passed_over, [together]
    if donation := _donation(context):
        finalists.append(edit_search.edited(context, kept, donation) if may_edit else outcomes(run)[donation.name])
    best, best_gain = None, 1.0
    for finalist in filter(None, finalists):
        if gain_of(finalist) > worth * best_gain:
            best, best_gain = finalist, gain_of(finalist)
    if best:
        race(context, run.promote([best.setting]), HowDifferent(context.options.min_effect, patience=0, profiled=False))


def peak_bytes(study: Study, setting: str) -> int | None:
    """Returns what the setting's largest module reserves for a call."""
    return max(
        (entry.memory.peak_bytes for entry in open_setting(study, setting).entries if entry.memory), default=None
    )


def is_acceptable(outcome: Outcome) -> bool:
    return outcome.is_usable and (outcome.speedup or 1) * MAX_SLOWDOWN >= 1


def _donation(context: Context) -> Setting | None:
    """Returns the setting that donates all the state which the largest module updates, compiled."""
    study = Study(context.run)
    modules = subjects(open_baseline(study), study)
    main = max(modules, key=lambda module: module.memory.peak_bytes if module.memory else 0)
    names = tuple(name for name in undonated_state(main) if not is_kept(main, name))
    if not names or main.framework != "jax":
        return None
    [setting] = context.run.plan([Setting.of(Donate(names, (main.entry.unit,)), trial=True)])
    compile_all(context, [setting])
    return setting

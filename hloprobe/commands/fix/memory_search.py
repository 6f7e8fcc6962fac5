"""`fix --objective memory`: searches edits, donations and rewrites for the smallest peak, by the compiler's count."""

from hloprobe.commands.fix import edit_search, measure_patch
from hloprobe.interventions import Donate, Rewrite
from hloprobe.platforms import offline
from hloprobe.race import cut_settings
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.cut_settings import Parts
from hloprobe.race.goals import HowDifferent, Leaders
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE, Setting
from hloprobe.study import rewrites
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
    best = edit_search.edited(context, kept) if kept else None

    def is_better(outcome: Outcome | None) -> bool:
        return outcome is not None and gain_of(outcome) > worth * max(gain_of(best) if best else 1, 1)

    # Where two places reach the same peak, an edit of either alone saves nothing.
    passed_over = [site.choices[0] for site in sites if not any(choice in kept for choice in site.choices)]
    if len(passed_over) > 1 and context.budget.left > 0:
        together = edit_search.edited(context, kept + passed_over)
        if is_better(together):
            kept, best = kept + passed_over, together
    parts = Parts()
    others: list[Donate | Rewrite] = [*_donation(Study(run)), *_rewrites_below(context, before / worth)]
    for part in others:
        setting = _compiled(context, parts | {part})
        if kept or (may_edit and not setting.is_its_own_patch):
            outcome = edit_search.edited(context, kept, setting)
        else:
            race(context, [setting], Leaders(context.options.min_effect))
            outcome = outcomes(run)[setting.name]
        if is_better(outcome):
            parts, best = parts | {part}, outcome
    if best and is_acceptable(best):
        race(context, run.promote([best.setting]), HowDifferent(context.options.min_effect, patience=0, profiled=False))


def peak_bytes(study: Study, setting: str) -> int | None:
    """Returns what the setting's largest module reserves for a call."""
    return max(
        (entry.memory.peak_bytes for entry in open_setting(study, setting).entries if entry.memory), default=None
    )


def is_acceptable(outcome: Outcome) -> bool:
    return outcome.is_usable and (outcome.speedup or 1) * MAX_SLOWDOWN >= 1


def is_a_candidate(setting: Setting) -> bool:
    """Whether it is of the kinds that this search tries. A run may also hold those of a search for speed."""
    return bool(setting.edits) or (
        bool(setting.chosen) and all(isinstance(p, Donate | Rewrite) for p in setting.chosen)
    )


def _compiled(context: Context, parts: Parts) -> Setting:
    [setting] = cut_settings.planned(context.run, [parts], Study(context.run).barrier_needs, trial=True)
    compile_all(context, [setting])
    return setting


def _rewrites_below(context: Context, most_bytes: float) -> list[Rewrite]:
    """Returns the rewrites that each bring the peak below `most_bytes`, the smallest peak first."""
    if not context.run.has_device:  # Their outputs could not be checked.
        return []
    peaks = {}
    for rewrite in rewrites.interventions(context.run).values():
        name = _compiled(context, Parts([rewrite])).name
        if outcomes(context.run)[name].is_usable:
            peaks[rewrite] = peak_bytes(Study(context.run), name) or most_bytes
    return sorted((rewrite for rewrite in peaks if peaks[rewrite] < most_bytes), key=peaks.__getitem__)


def _donation(study: Study) -> list[Donate]:
    """Returns the donation of all the state that the largest module updates, if there is any."""
    modules = subjects(open_baseline(study), study)
    main = max(modules, key=lambda module: module.memory.peak_bytes if module.memory else 0)
    names = tuple(name for name in undonated_state(main) if not is_kept(main, name))
    return [Donate(names, (main.entry.unit,))] if names and main.framework == "jax" else []

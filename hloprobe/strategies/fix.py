"""Searches for the fewest cuts that give the most speed."""

from collections.abc import Iterable

from hloprobe import policy
from hloprobe.analysis.blame.culprits import culprits
from hloprobe.analysis.repair.fixes import recommend
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.objectives import rough_speedup
from hloprobe.analysis.verdicts.outcomes import outcomes
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.errors import HloprobeError
from hloprobe.interventions import AnyIntervention, DisablePasses, PatchedSource
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Setting
from hloprobe.strategies import cutting, plan
from hloprobe.strategies.candidates import Candidate, candidates
from hloprobe.strategies.compiling import compile_all, compile_promising
from hloprobe.strategies.context import Context
from hloprobe.strategies.goals import Leaders
from hloprobe.strategies.race import race


def fix(context: Context) -> None:
    run = context.run
    given = [frozenset(cutting.resolve(run, written)) for written in context.options.cuts]
    if not run.has_device:
        compile_all(context, run.plan(_settings(run, given or candidates(Study(run), BASELINE))))
        return
    ablations = compile_promising(
        context, [] if given else run.plan(plan.ablations(context)), policy.SCREEN_COMPILE_SHARE
    )
    # One round shows which passes could rival a cut, and which kernels they speed up.
    race(context, ablations, Leaders(context.options.min_effect, rounds=1))
    best = _search(context, given)
    finalists = [best, *(frozenset([cut]) for cut in best)] if best else []
    settings = run.promote(_settings(run, dict.fromkeys(finalists + given)))
    compile_all(context, settings)
    race(context, [s for s in settings if s.cuts] + _rivals(run, ablations, best), context.any_faster)
    if not any(outcome.verdict is Verdict.FASTER for outcome in outcomes(run).values()):
        race(context, ablations, context.any_faster)  # "No fix" is an answer only with its bound.
    _measure_patch(context)


def _search(context: Context, given: list[Candidate]) -> Candidate:
    """Adds the candidate that gains most, or all of them, for as long as that is worth another cut."""
    run, best, tried = context.run, Candidate(), set[Candidate]()
    for step in range(policy.MAX_FIX_STEPS):
        name = _settings(run, [best])[-1].name if best else BASELINE
        fresh = [c for c in given or candidates(Study(run), name) if not c <= best and best | c not in tried]
        if not fresh or (step and _is_time_to_confirm(context)):
            break
        fresh = fresh if given else fresh[: policy.MAX_CANDIDATES]
        context.say(f"Trying {len(fresh)} candidate cuts")
        sets = list(dict.fromkeys([best | candidate for candidate in fresh] + [best.union(*fresh)]))
        tried.update(sets)
        _try(context, sets, _speed(run, best))
        winner = _pruned(context, max(sets, key=lambda cuts: _speed(run, cuts) / policy.WORTH ** len(cuts)), given)
        if _speed(run, winner) < _speed(run, best) * (policy.WORTH if best else 1 + context.options.min_effect):
            break
        best = winner
    return best


def _pruned(context: Context, cuts: Candidate, given: list[Candidate]) -> Candidate:
    """Drops each cut that earns nothing."""
    run = context.run
    while len(cuts) > 1 and context.budget.left > 0:
        parts = [candidate for candidate in given if candidate < cuts] if given else [frozenset([cut]) for cut in cuts]
        _try(context, [cuts - part for part in parts], _speed(run, cuts) / policy.WORTH)
        subsets = [subset for s in run.header.settings if s.cuts and (subset := frozenset(s.cuts)) < cuts]
        enough = [subset for subset in subsets if _speed(run, subset) * policy.WORTH >= _speed(run, cuts)]
        if not enough:
            break
        cuts = min(enough, key=lambda subset: (len(subset), -_speed(run, subset)))
    return cuts


def _try(context: Context, sets: list[Candidate], lead: float) -> None:
    settings = context.run.plan(_settings(context.run, sets, trial=True))
    compile_all(context, settings, policy.CUT_COMPILE_SHARE)
    race(context, [setting for setting in settings if setting.cuts], Leaders(context.options.min_effect, lead))


def _rivals(run: Measurements, ablations: list[Setting], best: Candidate) -> list[Setting]:
    """An ablation is worth confirming only if it might beat the cuts."""
    now = outcomes(run)
    speeds = {setting: rough_speedup(now[setting.name]) for setting in ablations}
    bar = max(policy.CLOSE_TO_LEADER * _speed(run, best), 1 + run.header.options.min_effect)
    return sorted((s for s in ablations if speeds[s] > bar), key=lambda s: -speeds[s])[: policy.MAX_RIVALS]


def _measure_patch(context: Context) -> None:
    """A script is not run again for this, since its side effects should happen once."""
    run, study = context.run, Study(context.run)
    advice = recommend(study, culprits(study))
    if not (advice and advice.patched_files) or run.header.source["kind"] != "function" or context.budget.left <= 0:
        return
    setting = advice.patched.setting if advice.patched else None
    if setting is None:
        context.say("Measuring the patched copy")
        try:
            patched = PatchedSource(context.executor.capture_patched(advice.patched_files))
        except HloprobeError as error:
            run.note(f"The patched copy did not run: {str(error).splitlines()[-1]}")
            return
        passes = advice.outcome.setting.disabled
        needed: list[AnyIntervention] = [DisablePasses(passes)] if passes else []
        [setting] = run.plan([Setting(cutting.unused_name(run.header.settings, patched.name), (patched, *needed))])
    compile_all(context, [setting])
    race(context, [setting], context.any_faster)


def _settings(run: Measurements, sets: Iterable[Candidate], trial: bool = False) -> list[Setting]:
    return cutting.settings(run, map(tuple, sets), trial)


def _speed(run: Measurements, cuts: Candidate) -> float:
    """The rough speed-up of these cuts, or 0 if they have not been timed."""
    if not cuts:
        return 1.0
    return max((rough_speedup(o) for o in outcomes(run).values() if frozenset(o.setting.cuts) == cuts), default=0.0)


def _is_time_to_confirm(context: Context) -> bool:
    if budget := context.options.budget:
        return context.budget.left < policy.FIX_CONFIRMING_SHARE * budget
    return context.executor.now() > policy.FIX_SECONDS

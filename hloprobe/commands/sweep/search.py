"""Searches combinations of passes and flags."""

import itertools
from collections.abc import Sequence

from hloprobe import policy
from hloprobe.interventions import AnyIntervention, DisablePasses, Flag
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.goals import CompilesFaster, EachVerdict, Leaders
from hloprobe.race.race import race
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Objective, Setting
from hloprobe.study.objectives import rough_gain, rough_speedup, size_penalty
from hloprobe.verdicts.outcomes import Outcome, outcomes
from hloprobe.verdicts.statistics import Verdict

SEARCH_BATCH = 16

# The passes and flags of one setting. A flag starts with a dash.
Parts = frozenset[str]


def search(context: Context, singles: Sequence[Setting]) -> None:
    """Tries pairs, the likeliest first, then grows the best set while it gains, then drops what earns nothing."""
    run, objective = context.run, context.options.objective
    combinable = [setting for setting in singles if _is_combinable(setting)]
    _screen(context, combinable)
    now = outcomes(run)
    usable = [setting for setting in combinable if now[setting.name].is_usable]
    usable.sort(key=lambda setting: -rough_gain(run, now[setting.name], objective))
    atoms, woken = [_parts(setting) for setting in usable], _woken_pairs(context, usable, combinable)
    pairs = sorted(itertools.combinations(range(len(atoms)), 2), key=lambda pair: (pair[0] > 1, sum(pair)))
    _try(context, woken + [atoms[a] | atoms[b] for a, b in pairs])
    best, grown = frozenset[str](), _leader(run)
    while grown != best:
        best = grown
        if len(best) > 1:
            _try(context, [best | atom for atom in atoms + woken if not atom <= best])
        grown = _leader(run)
    if len(best) > 2:
        _try(context, [best - {part} for part in best], however_late=True)
    finalists = run.promote([_setting(run, leader)]) if (leader := _leader(run)) else []
    if objective is Objective.COMPILE_TIME and finalists:
        # One compile ranks sets only roughly, so the best single pass is in the final too.
        finalists += [single for single in usable[:1] if single not in finalists]
        race(context, finalists, CompilesFaster())
    race(context, finalists, EachVerdict(context.options.min_effect, context.patience))
    if objective is Objective.TIME:
        race(context, singles, context.any_faster)


def explain_outputs(context: Context, singles: Sequence[Setting]) -> None:
    """Where several passes each make the same change, only disabling them together undoes it."""
    run, now = context.run, outcomes(context.run)
    if any(now[setting.name].verdict is Verdict.DIFFERS for setting in singles):
        return

    def differs(parts: Parts) -> bool:
        settings = run.plan([_setting(run, parts)])
        compile_all(context, settings)
        return outcomes(run)[settings[0].name].verdict is Verdict.DIFFERS

    parts = frozenset(name for setting in singles if now[setting.name].is_usable for name in setting.disabled)
    if len(parts) > 1 and differs(parts):
        for part in sorted(parts):
            if len(parts) > 2 and differs(parts - {part}):
                parts -= {part}
        run.promote([_setting(run, parts)])


def _woken_pairs(context: Context, usable: list[Setting], singles: list[Setting]) -> list[Parts]:
    """A pass that leaves the baseline alone may have work once another is off, or redo what that one would have."""
    changing = context.executor.changing_passes(usable, _search_deadline(context))
    swept = {name for setting in singles for name in setting.disabled}
    idle = [p.name for p in context.run.results[BASELINE].passes if not (p.pipeline or p.changed or p.name in swept)]
    return [_parts(setting) | {name} for setting in usable for name in idle if name in changing[setting.name]]


def _try(context: Context, sets: list[Parts], however_late: bool = False) -> None:
    sets = list(dict.fromkeys(sets))
    for start in range(0, len(sets), SEARCH_BATCH):
        seconds = _search_deadline(context) - context.executor.now()
        if seconds <= 0 and not however_late:
            context.run.note(
                "The search ran out of time before it had tried every pair. A larger --budget goes further."
            )
            return
        settings = context.run.plan(_setting(context.run, parts) for parts in sets[start : start + SEARCH_BATCH])
        compile_all(context, settings, 1.0 if however_late else seconds / max(context.budget.left, 1))
        _screen(context, settings)


def _screen(context: Context, settings: list[Setting]) -> None:
    if context.options.objective is Objective.TIME:
        lead = max(map(rough_speedup, outcomes(context.run).values()))
        race(context, settings, Leaders(context.options.min_effect, lead, profiled=False))


def _leader(run: Measurements) -> Parts:
    """The set that looks best so far, or none if none looks better than the baseline."""

    def score(outcome: Outcome) -> float:
        return rough_gain(run, outcome, run.header.options.objective) / size_penalty(run, outcome.setting)

    leader = max((o for o in outcomes(run).values() if _is_combinable(o.setting)), key=score, default=None)
    return _parts(leader.setting) if leader and score(leader) > 1 + run.header.options.min_effect else frozenset()


def _search_deadline(context: Context) -> float:
    """When to stop trying new sets, so that the best can still be confirmed."""
    budget = context.options.budget or policy.SEARCH_SECONDS
    # Confirming a compile time takes two sets of rounds and some to spare, each of which compiles the baseline.
    compiles = 3 * policy.MIN_ROUNDS if context.options.objective is Objective.COMPILE_TIME else 0
    return min(policy.SEARCH_SHARE * budget, budget - compiles * (context.run.results[BASELINE].compile_seconds or 0))


def _is_combinable(setting: Setting) -> bool:
    return not setting.is_baseline and all(isinstance(i, DisablePasses | Flag) for i in setting.interventions)


def _parts(setting: Setting) -> Parts:
    return frozenset(setting.disabled + setting.flags)


def _setting(run: Measurements, parts: Parts) -> Setting:
    """The run's own setting with these parts, or else a new trial."""
    if known := next((s for s in run.header.settings if _is_combinable(s) and _parts(s) == parts), None):
        return known
    flags = sorted(part for part in parts if part.startswith("-"))
    passes = tuple(sorted(parts.difference(flags)))
    disabling: list[AnyIntervention] = [DisablePasses(passes)] if passes else []
    return Setting.of(*disabling, *map(Flag, flags), trial=True)

"""Searches cuts, passes and flags for the narrowest change that gives the most speed, and hands it over as a patch."""

import itertools
from dataclasses import replace

from hloprobe import policy
from hloprobe.commands.fix import candidate_order, measure_patch
from hloprobe.commands.fix.recommendation import merit
from hloprobe.commands.fix.screening import Screen, batches
from hloprobe.race import cut_settings, plan
from hloprobe.race.compile_settings import compile_all, compile_promising
from hloprobe.race.context import Context
from hloprobe.race.cut_settings import Parts
from hloprobe.race.race import race
from hloprobe.run.records import BASELINE
from hloprobe.study.cut_candidates import against_waste, candidates, source_graphs
from hloprobe.study.objectives import rough_speedup
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import outcomes
from hloprobe.verdicts.statistics import Verdict

# With no --budget, single candidates get this long, or this many of the baseline's compiles if that is longer.
FIX_SECONDS, FIX_COMPILES = 25.0, 6
# With one, they get this share of it. Combinations get this share of what the single candidates got.
FIX_SINGLES_SHARE, FIX_COMBINATIONS_SHARE = 0.4, 0.4
# No combination is begun in this last share of a budget, which measuring the patch needs.
FIX_PATCH_SHARE = 0.4
# Two are combined only if the shares of the time that they save add up to less than this.
MAX_SAVED = 1.2


def fix(context: Context) -> None:
    run = context.run
    given = candidate_order.asked_for(Study(run))  # First, so that a wrong label is refused before any timing.
    race(context, [], context.any_faster)  # The baseline's profile ranks the candidates.
    study = Study(run)
    if not run.has_device:
        sets = given or [Parts(candidate.cuts) for candidate in candidates(study)[: policy.MAX_ESTIMATED]]
        compile_all(context, cut_settings.planned(run, sets, study.barrier_needs, trial=False))
        return
    screen, seconds = Screen(context, study.barrier_needs), _seconds_for_singles(context)
    patch_begins = context.budget.deadline_for(1 - FIX_PATCH_SHARE)
    if given:
        screen.first_round(given, context.budget.deadline)
        screen.halve()
    else:
        _try_singles(screen, study, seconds)
    deadline = min(context.executor.now() + FIX_COMBINATIONS_SHARE * seconds, patch_begins)
    _combine(screen, deadline, grows=not given)
    screen.settle()
    has_fix = _hand_over(screen)
    if given:
        settings = cut_settings.planned(run, given, study.barrier_needs, trial=False)
        compile_all(context, settings)
        race(context, [setting for setting in settings if setting.cuts or setting.flags], context.any_faster)
    elif not has_fix:
        _bound(screen)


def _seconds_for_singles(context: Context) -> float:
    if context.budget.is_set:
        return FIX_SINGLES_SHARE * context.budget.left
    return max(FIX_SECONDS, FIX_COMPILES * (context.run.results[BASELINE].compile_seconds or 0))


def _try_singles(screen: Screen, study: Study, seconds: float) -> None:
    """For `seconds`, and as long again if nothing has gained by then."""
    context, run = screen.context, screen.context.run
    began, is_first_search = context.executor.now(), not any(setting.trial for setting in run.header.settings)
    screen.enter(setting for setting in run.header.settings if cut_settings.parts_of(setting))
    run.plan(plan.ablations(context))  # So that the answer knows of those that there was no time for.
    everything = candidate_order.everything(context, study)
    # However short the time, the best candidates are tried.
    screen.first_round(batches(everything)[0], context.budget.deadline)
    _try_batches(screen, everything, began + seconds, may_stop_early=is_first_search)
    screen.halve()
    screen.settle()
    if not (screen.has_a_winner() or context.budget.is_set):
        _try_batches(screen, everything, began + 2 * seconds)
        screen.halve()


def _try_batches(screen: Screen, everything: list[Parts], deadline: float, may_stop_early: bool = False) -> None:
    context, has_win = screen.context, False
    for number, batch in enumerate(batches(everything)):
        screen.first_round(batch, deadline)
        lead = max(map(rough_speedup, screen.leaders()), default=1.0)
        if lead > policy.EARLY_WIN and not has_win:
            # It costs few rounds, and a search that is stopped then has something to keep.
            began = context.executor.now()
            screen.halve()
            has_win = any(measure_patch.confirm(context, best.setting) for best in screen.leaders()[:1])
            deadline += 0 if context.budget.is_set else context.executor.now() - began
        if may_stop_early and number and has_win and lead > policy.DECISIVE_WIN:
            return


def _combine(screen: Screen, deadline: float, grows: bool) -> None:
    """Adds to the leader what else gained, or the cuts for waste that is left in it; and drops what earns nothing."""
    context, previous = screen.context, None
    for _ in range(policy.MAX_FIX_STEPS):
        leaders = screen.leaders()
        if not screen.has_a_winner() or leaders[0].name == previous or context.executor.now() > deadline:
            return
        previous, lead = leaders[0].name, rough_speedup(leaders[0])
        # Two that together save more time than there is must save the same time.
        apart = (o for o in leaders[1:] if 2 - 1 / lead - 1 / rough_speedup(o) < MAX_SAVED)
        useful = [leaders[0], *(o for o in apart if rough_speedup(o) >= lead**policy.HELPER_SHARE)]
        best, *others = (cut_settings.parts_of(outcome.setting) or Parts() for outcome in useful)
        helpers = [other for other in others if not other <= best][: policy.MAX_HELPERS]
        if grows:
            study = Study(context.run)
            left = against_waste(study, leaders[0].timed_as or previous, source_graphs(study, previous))
            helpers += (Parts(c.cuts) for c in left[:1] if c.promise > policy.SWEEP_SUSPECT_SHARE)
        sets = [*(best | helper for helper in helpers), best.union(*helpers), *_without_one(best)]
        sets += (one | other for one, other in itertools.combinations(helpers[:2], 2))
        screen.first_round(dict.fromkeys(parts for parts in sets if parts != best), deadline)
        screen.halve()


def _without_one(parts: Parts) -> list[Parts]:
    """The cuts of one label go together, since one edit makes them all."""
    labels = sorted({part.name for part in parts})
    return [Parts(part for part in parts if part.name != label) for label in labels] if len(labels) > 1 else []


def _hand_over(screen: Screen) -> bool:
    """Goes down the leaders until a patch holds that the next could not beat."""
    context, kept = screen.context, 0.0
    edge = 1 + context.options.min_effect
    for leader in [o for o in screen.leaders() if rough_speedup(o) > edge][: policy.MAX_PATCHES]:
        to_beat = policy.PATCH_PRECISION * kept ** (1 + 2 * policy.WORTH_POWER)  # Both figures are rough.
        if merit(leader.setting, rough_speedup(leader)) > to_beat and context.budget.left > 0:
            kept = max(kept, merit(leader.setting, measure_patch.hand_over(context, leader.setting)))
    return kept > 0


def _bound(screen: Screen) -> None:
    """ "No fix" is an answer only with its bound. Finding that may still turn up a win."""
    context = screen.context
    compiled = context.run.plan(plan.ablations(context))
    if any(setting.name not in context.run.results for setting in compiled):
        return  # There is none while a pass is untried.
    goal = replace(context.any_faster, patience=context.patience / 2, profiled=False)
    race(context, compile_promising(context, compiled, 1.0), goal)
    now = outcomes(context.run)
    wins = [now[setting.name] for setting in compiled if now[setting.name].verdict is Verdict.FASTER]
    if wins and context.budget.left > 0:
        measure_patch.hand_over(context, max(wins, key=rough_speedup).setting)

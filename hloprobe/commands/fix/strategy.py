"""Searches for the narrowest change that gives the most speed, and hands it over as a patch."""

from hloprobe import policy
from hloprobe.commands.fix import ideas, measure_patch
from hloprobe.race import cut_settings, plan
from hloprobe.race.compile_settings import compile_all
from hloprobe.race.context import Context
from hloprobe.race.cut_settings import Parts
from hloprobe.race.race import race
from hloprobe.race.search import Search
from hloprobe.run.records import BASELINE
from hloprobe.study.cut_candidates import candidates
from hloprobe.study.objectives import merit, rough_speedup
from hloprobe.study.study import Study

# With no --budget, the search gets this long, or this many of the baseline's compiles if that is longer.
SECONDS, COMPILES = 45.0, 10


def fix(context: Context) -> None:
    run = context.run
    given = ideas.asked_for(Study(run))  # First, so that a wrong label is refused before any timing.
    race(context, [], context.any_faster)  # The baseline's profile ranks the ideas.
    study = Study(run)
    if not run.has_device:
        sets = given or [Parts(candidate.cuts) for candidate in candidates(study)[: policy.MAX_ESTIMATED]]
        compile_all(context, cut_settings.planned(run, sets, study.barrier_needs, trial=False))
    elif given:
        _search(context, Search(context, lambda _: dict.fromkeys(given, 1.0), least_promise=0, only_ideas=True))
        settings = cut_settings.planned(run, given, study.barrier_needs, trial=False)
        compile_all(context, settings)
        race(context, [setting for setting in settings if setting.cuts or setting.flags], context.any_faster)
    else:
        run.plan(plan.ablations(context))  # So that the JSON has those that were not worth trying too.
        _search(context, Search(context, ideas.everything(context)))


def _search(context: Context, search: Search) -> None:
    """Whatever a patch leaves of a budget goes to more of the search."""
    seconds = max(SECONDS, COMPILES * (context.run.results[BASELINE].compile_seconds or 0))
    kept, is_done = 0.0, False
    while not is_done:
        budget = context.budget
        deadline = budget.deadline_for(policy.SEARCH_SHARE) if budget.is_set else context.executor.now() + seconds
        is_done = search.run(deadline)
        kept = _hand_over(context, search, kept)
        is_done = is_done or not budget.is_set or budget.left <= 0


def _hand_over(context: Context, search: Search, kept: float) -> float:
    """Goes down the leaders until a patch holds that the next could not beat. Returns that patch's merit."""
    for leader in search.leaders()[: policy.MAX_PATCHES]:
        if merit(leader.setting, rough_speedup(leader), context.options) > policy.LARGE_GAIN * kept:
            gain = measure_patch.hand_over(context, leader.setting) if context.budget.left > 0 else 0
            kept = max(kept, merit(leader.setting, gain, context.options))
    return kept

"""Looks for the pass or flag that undoes a release's loss. It stops at the first large win."""

from hloprobe import policy
from hloprobe.commands.fix import candidate_order, measure_patch
from hloprobe.commands.fix.screening import Screen, batches
from hloprobe.race.context import Context
from hloprobe.race.race import race
from hloprobe.study.objectives import rough_speedup
from hloprobe.study.study import Study


def undo(context: Context) -> None:
    race(context, [], context.any_faster)
    screen = Screen(context, Study(context.run).barrier_needs)
    for batch in batches(candidate_order.passes_and_flags(context)):
        screen.first_round(batch, context.budget.deadline_for(policy.SEARCH_SHARE))
        if max(map(rough_speedup, screen.leaders()), default=1.0) > policy.DECISIVE_WIN:
            break
    screen.halve()
    for leader in screen.leaders()[: policy.MAX_PATCHES]:
        measure_patch.confirm(context, leader.setting)

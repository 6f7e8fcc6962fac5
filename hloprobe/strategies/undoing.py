"""Looks for the pass or flag that undoes a release's loss. It stops at the first large win."""

from hloprobe import policy
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.objectives import rough_speedup
from hloprobe.strategies import field, patching
from hloprobe.strategies.context import Context
from hloprobe.strategies.race import race
from hloprobe.strategies.screening import Screen, batches


def undo(context: Context) -> None:
    race(context, [], context.any_faster)
    screen = Screen(context, Study(context.run).barrier_needs)
    for batch in batches(field.passes_and_flags(context)):
        screen.first_round(batch, context.budget.deadline_for(policy.SEARCH_SHARE))
        if max(map(rough_speedup, screen.leaders()), default=1.0) > policy.DECISIVE_WIN:
            break
    screen.halve()
    for leader in screen.leaders()[: policy.MAX_PATCHES]:
        patching.confirm(context, leader.setting)

"""Finds the first slow release between a fast one and a slow one."""

import math
from collections.abc import Callable, Sequence

from hloprobe.run.records import Bisection, Release
from hloprobe.verdicts.outcomes import Outcome


def bisect(versions: Sequence[str], whole: float, against_oldest: Callable[[str], Outcome | None]) -> Bisection:
    """The first version is fast, and the last has `whole` times its speed. One is slow if it has half of that loss."""
    left, tried, edge = list(versions), list[Release](), math.sqrt(whole)
    while len(left) > 2:
        middle = len(left) // 2
        outcome = against_oldest(left[middle])
        low, high = (outcome and outcome.interval) or (0.0, math.inf)
        is_slow = True if high < edge else False if low > edge else None
        tried.append(Release(left[middle], outcome.speedup if outcome else None, is_slow))
        if is_slow is None:
            del left[middle]
        else:
            left = left[: middle + 1] if is_slow else left[middle:]
    undecided = tuple(versions[versions.index(left[0]) + 1 : versions.index(left[1])])
    return Bisection(left[0], left[1], tuple(tried), undecided)

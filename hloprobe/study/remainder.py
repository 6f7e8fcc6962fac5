"""Where the part of a win is that its culprits do not explain."""

from dataclasses import dataclass

from hloprobe.run.records import BASELINE
from hloprobe.study.culprits import Culprit
from hloprobe.study.study import Study
from hloprobe.verdicts.clocks import Clock
from hloprobe.verdicts.outcomes import Outcome

# Where culprits explain less of a win than this, the answer says where the rest is.
EXPLAINED_SHARE = 0.8


@dataclass(frozen=True)
class Remainder:
    """Milliseconds, which add up to the gain. A part that the setting made slower is negative."""

    gain: float
    culprits: float
    other_changes: float
    unchanged_kernels: float
    is_profiled: bool = True

    @property
    def outside_kernels(self) -> float:
        return self.gain - self.culprits - self.other_changes - self.unchanged_kernels


def remainder(study: Study, win: Outcome, culprits: list[Culprit]) -> Remainder | None:
    """None if the culprits explain enough."""
    baseline = study.outcomes[BASELINE]
    # A run of format 1 has a wall verdict, but kernels can only explain the device's part of it.
    by_device = baseline.device_ms and win.device_ms and (win.clock is Clock.DEVICE or baseline.clock is Clock.WALL)
    gain = (baseline.device_ms or 0) - (win.device_ms or 0) if by_device else 0
    gain = gain if gain > 0 else (baseline.ms or 0) - (win.ms or 0)
    explained = sum(culprit.excess_ms for culprit in culprits if culprit.setting == win.name)
    if explained >= EXPLAINED_SHARE * gain:
        return None
    changed = unchanged = 0.0
    comparisons = study.comparisons(win.name)
    for comparison in comparisons:
        before, after = comparison.diff.before.program, comparison.diff.after.program
        if not (before.times and after.times):
            return Remainder(gain, explained, 0, 0, is_profiled=False)
        scale = comparison.calls * 1e3
        unchanged += scale * sum(before.seconds(a) - after.seconds(b) for a, b in comparison.diff.unchanged)
        for change in comparison.diff.changes:
            changed += scale * (sum(map(before.seconds, change.before)) - sum(map(after.seconds, change.after)))
    return Remainder(gain, explained, changed - explained, unchanged, is_profiled=bool(comparisons))

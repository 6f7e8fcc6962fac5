"""How small a difference a run's profiles can show."""

from collections import defaultdict
from dataclasses import dataclass

from hloprobe import policy
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE

# A culprit's excess is at least this share of the module's time.
CULPRIT_SHARE = 0.03
# The thresholds of blame are for kernel times that move by this much between profiles. Steadier ones, as on a GPU, get
# thresholds in proportion, down to this fraction: below that, a difference is not worth a reader's time.
NOISY_KERNEL_SPREAD, FINEST_FRACTION = 0.05, 0.2


@dataclass(frozen=True)
class Precision:
    """Blame's thresholds, as a fraction of those for noisy profiles."""

    fraction: float = 1.0

    @property
    def clear_ratio(self) -> float:
        return 1 + self.fraction * (policy.CLEAR_RATIO - 1)

    @property
    def culprit_share(self) -> float:
        return self.fraction * CULPRIT_SHARE

    @property
    def unexplained_share(self) -> float:
        return self.fraction * policy.UNEXPLAINED_SHARE


NOISY = Precision()


def precision(run: Measurements) -> Precision:
    """From how far the baseline's kernels moved between its profiles, each weighted by its time."""
    seconds = defaultdict(list)
    for round_ in run.rounds:
        for profile in (profile for profile in round_.profiles if profile.setting == BASELINE):
            for name, value in profile.kernels.items():
                seconds[round_.host, profile.module, profile.device, name].append(value)
    repeated = [values for values in seconds.values() if len(values) >= policy.WINNER_PROFILES]
    if not (total := sum(map(min, repeated))):
        return NOISY
    spread = sum(max(values) - min(values) for values in repeated) / total
    return Precision(min(max(spread / NOISY_KERNEL_SPREAD, FINEST_FRACTION), 1.0))

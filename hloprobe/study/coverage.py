"""What was done about each setting, and the largest gain that this leaves possible."""

from dataclasses import dataclass
from enum import StrEnum

from hloprobe.study.bounds import bounded_share
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import Outcome
from hloprobe.verdicts.statistics import Verdict


class Coverage(StrEnum):
    TIMED = "timed"
    IDENTICAL = "identical"
    BOUNDED = "bounded"
    NOT_RUN = "not-run"
    ESTIMATED = "estimated"
    FAILED = "failed"


@dataclass(frozen=True)
class Standing:
    outcome: Outcome
    coverage: Coverage
    max_gain: float | None = None  # The top of its interval or, if it is bounded, an estimate.
    changed_share: float | None = None  # If it is bounded.

    @property
    def could_be_advice(self) -> bool:
        """A setting that fails, changes the outputs or drops a needed pass is no gain, however fast."""
        return self.outcome.result is None or self.outcome.is_usable


def standing(study: Study, outcome: Outcome) -> Standing:
    if outcome.has_failed:
        return Standing(outcome, Coverage.FAILED)
    if outcome.verdict is Verdict.IDENTICAL:
        return Standing(outcome, Coverage.IDENTICAL, 1.0)
    if outcome.verdict is Verdict.ESTIMATED:
        return Standing(outcome, Coverage.ESTIMATED)
    if outcome.log_ratios:
        return Standing(outcome, Coverage.TIMED, outcome.interval[1] if outcome.interval else None)
    if outcome.result and outcome.is_usable and (share := bounded_share(study, outcome.result)) is not None:
        return Standing(outcome, Coverage.BOUNDED, 1 / (1 - share), share)
    return Standing(outcome, Coverage.NOT_RUN)


def max_gain(standings: list[Standing]) -> float | None:
    """None if nothing was measured, or if some setting has too few rounds to rule anything out."""
    gains = [standing.max_gain for standing in standings if standing.could_be_advice]
    return max(1.0, *filter(None, gains)) if gains and None not in gains else None

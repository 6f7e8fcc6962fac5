"""The culprits of a run: what the profiles blame in each confirmed win, and what a cut has proven."""

from dataclasses import dataclass, replace

from hloprobe.program.blame.causes import UNEXPLAINED, Blamed, Cause, blame
from hloprobe.program.diff.changes import Comparison
from hloprobe.program.origins import layers_of
from hloprobe.run.records import BASELINE
from hloprobe.study.study import Study
from hloprobe.verdicts.clocks import Clock
from hloprobe.verdicts.outcomes import Outcome
from hloprobe.verdicts.statistics import Verdict


@dataclass(frozen=True)
class Proof:
    setting: str  # The cut.
    recovered: float  # The share of what these kernels lose that the cut saves, at most 1.


@dataclass(frozen=True, eq=False)
class Culprit:
    """Kernels that cost more than their counterparts."""

    setting: str
    comparison: Comparison
    blamed: Blamed
    slower_is_before: bool = True
    outputs_differ: bool = False
    is_against_a_cut: bool = False
    proof: Proof | None = None

    def __repr__(self) -> str:
        return f"<culprit {', '.join(self.kernels)}: {self.cause}, {self.excess_ms:.3g} ms>"

    @property
    def module(self) -> str:
        return self.comparison.module

    @property
    def kernels(self) -> list[str]:
        return [kernel.name for kernel in self.blamed.kernels]

    @property
    def counterparts(self) -> list[str]:
        return [kernel.name for kernel in self.blamed.counterparts]

    @property
    def cause(self) -> Cause:
        return self.blamed.cause

    @property
    def explanation(self) -> str:
        return self.blamed.explanation

    @property
    def layers(self) -> list[str]:
        diff = self.comparison.diff
        return layers_of((diff.before if self.slower_is_before else diff.after).program, self.blamed.kernels)

    @property
    def source(self) -> list[str]:
        return self.blamed.source

    @property
    def ms(self) -> float:
        return self.blamed.seconds * self.comparison.calls * 1e3

    @property
    def counterpart_ms(self) -> float:
        return self.blamed.counterpart_seconds * self.comparison.calls * 1e3

    @property
    def excess_ms(self) -> float:
        return self.ms - self.counterpart_ms

    @property
    def evidence(self) -> str:
        return "proven" if self.proof else "suspected"

    def overlaps(self, other: "Culprit") -> bool:
        same_module = self.comparison.module_id == other.comparison.module_id and self.module == other.module
        return (
            same_module and self.slower_is_before == other.slower_is_before and bool({*self.kernels} & {*other.kernels})
        )


def culprits(study: Study) -> list[Culprit]:
    """Worst first; but those that rest on a setting with other outputs come last."""
    suspected = [culprit for outcome in study.ranked for culprit in _of_a_win(study, outcome)]
    proven = [replace(culprit, proof=_proof(study, culprit, suspected)) for culprit in suspected]
    return sorted(proven, key=lambda culprit: (culprit.outputs_differ, -culprit.excess_ms))


def blamed_by(study: Study, outcome: Outcome, setting_is_slower: bool = False) -> list[Culprit]:
    """What the profiles say of one setting, whatever its verdict."""
    return [
        Culprit(
            outcome.name,
            comparison,
            blamed,
            not setting_is_slower,
            outcome.verdict is Verdict.DIFFERS,
            bool(outcome.setting.cuts),
        )
        for comparison in study.comparisons(outcome.name)
        if comparison.diff.before.program.times and comparison.diff.after.program.times
        for blamed in blame(comparison.diff, not setting_is_slower, study.precision)
    ]


def _of_a_win(study: Study, outcome: Outcome) -> list[Culprit]:
    """Another version has culprits of its own when it loses."""
    verdict = outcome.timing.verdict if outcome.timing else None
    is_slower = verdict is Verdict.SLOWER and outcome.setting.capture != 0
    if outcome.setting.is_patched or not (verdict is Verdict.FASTER or is_slower):
        return []
    # A slight win with no sign in the HLO may be an accident of code placement, and no kernel's fault.
    is_clear = max(outcome.speedup or 1, 1 / (outcome.speedup or 1)) >= study.precision.clear_ratio
    return [c for c in blamed_by(study, outcome, is_slower) if is_clear or c.cause not in UNEXPLAINED]


def _proof(study: Study, culprit: Culprit, everyone: list[Culprit]) -> Proof | None:
    """By the narrowest cut that removes these kernels, since that speaks most directly about them."""
    alike = [other for other in everyone if other.overlaps(culprit)]
    tests = [other for other in alike if study.outcomes[other.setting].is_proven_cut]
    if not tests:
        return None
    test = min(tests, key=lambda other: len(study.run.setting(other.setting).cuts))
    # The loss is the most that any setting with the right outputs wins back from these kernels.
    usable = [other for other in alike if not other.outputs_differ]
    lost = max(max(_saved_ms(study, other, everyone), other.excess_ms) for other in usable)
    return Proof(test.setting, min(_saved_ms(study, test, everyone) / lost, 1.0))


def _saved_ms(study: Study, culprit: Culprit, everyone: list[Culprit]) -> float:
    """The culprit's part of what its setting saves by the timed calls."""
    before, after = study.outcomes[BASELINE], study.outcomes[culprit.setting]
    saved = (before.ms or 0) - (after.ms or 0)
    if after.clock is Clock.DEVICE:
        saved = (before.device_ms or 0) - (after.device_ms or 0)
    return saved * culprit.excess_ms / sum(other.excess_ms for other in everyone if other.setting == culprit.setting)

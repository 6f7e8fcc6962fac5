"""What a run shows, as one value. The terminal, the JSON and the report are views of it, so they cannot disagree."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from hloprobe import policy
from hloprobe.analysis.blame.causes import Cause
from hloprobe.analysis.blame.culprits import Culprit, culprits
from hloprobe.analysis.blame.remainder import Remainder, remainder
from hloprobe.analysis.dumps import open_baseline
from hloprobe.analysis.profile.breakdown import Breakdown
from hloprobe.analysis.repair.candidates import Candidate, candidates, reordered
from hloprobe.analysis.repair.fixes import Recommendation, recommend, withdrawn
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts import objectives
from hloprobe.analysis.verdicts.coverage import Coverage, Standing, max_gain, standing
from hloprobe.analysis.verdicts.numerics import Diagnosis, Kind, diagnoses
from hloprobe.analysis.verdicts.objectives import Gain
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.output_changes import OutputChange, output_changes
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.run import is_run
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE, Objective


class Step(Enum):
    """What the user should do next."""

    FINISH = auto()  # Settings were left out.
    TIME_LONGER = auto()  # More rounds could still show a win.
    FIX = auto()
    APPLY_PATCH = auto()
    REPORT_TO_XLA = auto()
    SEE_CHANGES = auto()
    SEE_KERNELS = auto()
    SWEEP = auto()
    NUMERICS = auto()
    TAP = auto()
    FIX_THE_RELEASE = auto()


@dataclass(frozen=True, eq=False)
class Answer:
    study: Study  # The details behind it.
    standings: list[Standing]  # The table: each setting that has a verdict, wins first.
    max_gain: float | None
    wins: list[Outcome]  # The best confirmed one and, if that gives up XLA, the best that does not.
    unconfirmed_win: Outcome | None  # One that may be well beyond those.
    win_with_other_outputs: Outcome | None  # Likewise.
    other_gains: list[Gain]  # In compile time and memory.
    culprits: list[Culprit]
    remainders: dict[str, Remainder]  # By setting, for each confirmed win that its culprits do not explain.
    fix: Recommendation | None  # For `fix`, as are the next two.
    candidates: list[Candidate]
    withdrawn: list[tuple[Outcome, Outcome]]  # Wins, each with the patched copy that did not show it.
    best_searched: Gain | None  # For --search.
    output_changes: list[OutputChange] | None  # For --explain-outputs.
    diagnoses: list[Diagnosis]  # Where the baseline was run op by op. The worst first.

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """Of the baseline. Only some views need it."""
        return Breakdown(open_baseline(self.study), self.study) if BASELINE in self.study.run.results else None

    @cached_property
    def undoing(self) -> list[Outcome] | None:
        """For a bisection: the confirmed wins of the first slow release. None if it was not swept."""
        run = self.study.run
        if not (isinstance(run, RunFolder) and is_run(run.undoing_path)):
            return None
        return [outcome for outcome in Study(RunFolder(run.undoing_path)).ranked if outcome.verdict is Verdict.FASTER]

    @property
    def points_nowhere(self) -> bool:
        """Whether a sweep or search has ended with no line to look at, so that the hottest ones are worth giving."""
        is_search = self.study.run.header.kind in ("sweep", "fix") and self.study.run.has_device
        return is_search and not (self.culprits or self.fix) and self.breakdown is not None

    @property
    def all_nan(self) -> str:
        """An output of the baseline that is nothing but NaN, and so agrees with anything."""
        result = self.study.run.results.get(BASELINE)
        return result.outputs.all_nan if result and result.outputs else ""

    def having(self, coverage: Coverage) -> list[Standing]:
        return [standing for standing in self.standings if standing.coverage is coverage]

    @property
    def cannot_be_disabled(self) -> list[Standing]:
        """Passes of our own choosing that XLA fails without."""
        options = self.study.run.header.options
        failed = (s for s in self.standings if s.outcome.verdict is Verdict.FAILED and s.outcome.setting.is_ablation)
        return [] if options.disable or options.flags else list(failed)

    @property
    def unbounded(self) -> list[Standing]:
        """The settings that could gain anything, for all that was measured."""
        unknown = (s for s in self.standings if s.could_be_advice and s.max_gain is None)
        return [standing for standing in unknown if standing.coverage is not Coverage.ESTIMATED]

    @property
    def is_tight(self) -> bool:
        """Whether the bound leaves little to find."""
        settled = 1 + policy.BOUND_EFFECTS * self.study.run.header.options.min_effect
        return self.max_gain is not None and self.max_gain <= settled

    @property
    def next_step(self) -> Step:
        header = self.study.run.header
        if not header.complete:
            return Step.FINISH
        if self.diagnoses and self.diagnoses[0].kind is Kind.MISCOMPILED and self.diagnoses[0].has_reproducer:
            return Step.REPORT_TO_XLA
        if self.undoing is not None:
            return Step.FIX_THE_RELEASE
        if header.kind == "numerics":
            return (
                Step.TAP
                if self.diagnoses and self.diagnoses[0].source and not header.options.taps
                else Step.SEE_KERNELS
            )
        if self.all_nan and not self.diagnoses and header.source["kind"] != "file":
            return Step.NUMERICS
        if header.kind == "profile":
            has_a_repair = self.breakdown and any(finding.test for finding in self.breakdown.findings)
            return Step.FIX if has_a_repair and not header.compile_only else Step.SWEEP
        if self.fix:
            if self.fix.patched_files:
                return Step.APPLY_PATCH
            return Step.REPORT_TO_XLA if self.culprits else Step.SEE_CHANGES
        if self.withdrawn and self.culprits:
            return Step.REPORT_TO_XLA
        if self.wins and header.kind == "sweep":
            return Step.FIX
        if self.unbounded and header.options.objective is Objective.TIME:
            return Step.FINISH
        if self.culprits and header.kind == "sweep":
            return Step.FIX
        undecided = (s.outcome.timing for s in self.standings if s.outcome.verdict is Verdict.INCONCLUSIVE)
        if not (self.wins or self.is_tight) and any(
            t and t.interval and t.rounds < policy.MAX_ROUNDS for t in undecided
        ):
            return Step.TIME_LONGER
        return Step.SEE_CHANGES if header.kind == "compare" or header.compile_only else Step.SEE_KERNELS


def answer(study: Study) -> Answer:
    header = study.run.header
    standings, blamed = [standing(study, outcome) for outcome in study.ranked], culprits(study)
    if header.other_source:  # That an edited program does other work is no finding.
        blamed = [culprit for culprit in blamed if culprit.cause is not Cause.UNKNOWN]
    # The patched copy only checks a fix, so it speaks for itself only if nothing else does.
    faster = [outcome for outcome in study.ranked if outcome.verdict is Verdict.FASTER]
    faster = [outcome for outcome in faster if not outcome.setting.is_patched] or faster
    with_xla = [outcome for outcome in faster if outcome.setting.recipe.uses_xla]
    to_beat = policy.LARGE_GAIN * (faster[0].speedup or 1) if faster else 0.0
    gains = (objectives.notable_gain(study, objective) for objective in (Objective.COMPILE_TIME, Objective.MEMORY))
    is_fix = header.has_run("fix") and BASELINE in study.run.results
    return Answer(
        study=study,
        standings=standings,
        max_gain=max_gain(standings),
        wins=faster[:1] + [outcome for outcome in with_xla[:1] if outcome is not faster[0]],
        unconfirmed_win=_fastest([o for o in study.ranked if _may_be_a_win(o)], to_beat),
        win_with_other_outputs=_fastest([o for o in study.ranked if _wins_with_other_outputs(o)], to_beat),
        other_gains=list(filter(None, gains)),
        culprits=blamed,
        remainders={
            o.name: rest
            for o in with_xla
            if not (o.setting.is_patched or header.other_source) and (rest := remainder(study, o, blamed))
        },
        fix=recommend(study, blamed) if is_fix else None,
        candidates=reordered(study, candidates(study)) if is_fix else [],
        withdrawn=withdrawn(study) if is_fix else [],
        best_searched=objectives.best_searched(study)
        if header.options.search and BASELINE in study.run.results
        else None,
        output_changes=output_changes(study) if header.options.explain_outputs else None,
        diagnoses=diagnoses(study) if BASELINE in study.run.results else [],
    )


def _may_be_a_win(outcome: Outcome) -> bool:
    timing = outcome.timing
    if outcome.verdict is not Verdict.INCONCLUSIVE or not outcome.is_usable or timing is None or timing.speedup is None:
        return False
    return timing.speedup >= policy.LARGE_GAIN or (timing.nominated and timing.open and timing.speedup > 1)


def _wins_with_other_outputs(outcome: Outcome) -> bool:
    return (
        outcome.verdict is Verdict.DIFFERS and outcome.timing is not None and outcome.timing.verdict is Verdict.FASTER
    )


def _fastest(candidates: list[Outcome], to_beat: float) -> Outcome | None:
    return max((o for o in candidates if (o.speedup or 0) >= to_beat), key=lambda o: o.speedup or 0, default=None)

"""Which setting is best for time, compile time or memory, and which ones change a result."""

import math
from dataclasses import dataclass

from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Judgement, Verdict, judge
from hloprobe.hlo import ops
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE, Setting, Status


@dataclass(frozen=True)
class Best:
    outcome: Outcome
    gain: float  # The baseline's value over this setting's.
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class OutputChange:
    outcome: Outcome
    ops: list[str]  # Source ops that only one side still computes as written.
    source: list[str]


def parts(setting: Setting) -> int:
    return len(setting.disabled) + len(setting.flags)


def is_usable(outcome: Outcome) -> bool:
    broken = outcome.verdict in (Verdict.FAILED, Verdict.TIMEOUT, Verdict.DIFFERS)
    return outcome.result is not None and outcome.result.status is Status.OK and not broken


def rough_gain(run: RunFolder, outcome: Outcome) -> float:
    """Good enough to steer a search, and confirmed by nothing."""
    base, own = run.results[BASELINE], outcome.result
    if own is None or not is_usable(outcome):
        return 0.0
    if run.header.options.objective == "memory":
        return (
            1.0
            if own.temp_bytes is None or base.temp_bytes is None
            else (base.temp_bytes + 1024) / (own.temp_bytes + 1024)
        )
    if run.header.options.objective == "compile-time":
        return (base.compile_seconds or 1) / (own.compile_seconds or 1)
    return 1.0 if outcome.verdict is Verdict.IDENTICAL else outcome.speedup or 0.0


def compile_judgement(run: RunFolder, setting: str) -> Judgement:
    timed = (round_.compile_seconds for round_ in run.rounds)
    return judge(
        [math.log(own[BASELINE] / own[setting]) for own in timed if setting in own], run.header.options.min_effect
    )


def best(study: Study) -> Best | None:
    """The best confirmed setting; a larger set of passes and flags must beat a smaller by more than noise."""
    run, confirmed = study.run, []
    for outcome in (
        o for o in study.ranked if is_usable(o) and parts(o.setting) and not o.setting.cuts and not o.setting.capture
    ):
        if run.header.options.objective == "memory":
            if (gain := rough_gain(run, outcome)) > 1 + run.header.options.min_effect:
                confirmed.append(Best(outcome, gain, None))
            continue
        timing = (
            compile_judgement(run, outcome.name) if run.header.options.objective == "compile-time" else outcome.timing
        )
        if timing and timing.verdict is Verdict.FASTER and timing.speedup:
            confirmed.append(Best(outcome, timing.speedup, timing.interval))
    step = 1 + 2 * run.header.options.min_effect
    return max(confirmed, key=lambda found: found.gain / step ** parts(found.outcome.setting), default=None)


def output_changes(study: Study) -> list[OutputChange]:
    """Passes that rewrite the user's ops come first. The others are more likely needed for correctness."""
    found = []
    for outcome in (o for o in study.ranked if o.verdict is Verdict.DIFFERS):
        kinds: dict[str, None] = {}
        places: dict[str | None, None] = {}
        for comparison in study.comparisons(outcome.name):
            before, after = (
                {
                    (side.program.tag(op), op.opcode): side.program.place(op)
                    for k in side.program.kernels
                    for op in k.ops
                }
                for side in (comparison.diff.before, comparison.diff.after)
            )
            for (tag, opcode), place in (after | before).items():
                if (
                    tag
                    and opcode not in ops.FREE | ops.MOVING
                    and ((tag, opcode) in before) != ((tag, opcode) in after)
                ):
                    kinds[opcode] = places[place] = None
        found.append(OutputChange(outcome, list(kinds), list(filter(None, places))))
    rewriting = {"constant_folding", "cse", "dce"}  # These only clear the way for the pass that rewrites.
    return sorted(
        found, key=lambda change: (not change.source, not rewriting.isdisjoint(change.outcome.setting.disabled))
    )

"""Whether a workload got worse since an earlier run."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from hloprobe.analysis.blame.suspects import modelled_costs
from hloprobe.analysis.dump_diff import DumpDiff
from hloprobe.analysis.dumps import Entry
from hloprobe.analysis.lint import rules
from hloprobe.analysis.lint.findings import Subject
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Judgement, Verdict, look
from hloprobe.analysis.wording import count, ratio, size
from hloprobe.run.records import BASELINE

# Modelled work must grow by this much, in itself and as waste's share of it, to count as worse.
WORSE, WORSE_SHARE = 1.25, 0.1
_FUSION_RULES = (rules.recomputed, rules.duplicated, rules.loop_copy, rules.large_temporary)


@dataclass
class Gate:
    diff: DumpDiff
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    slowdown: float | None = None
    interval: tuple[float, float] | None = None


def check_fusions(gate: Gate, then: Study, now: Study) -> None:
    """By waste, not by line numbers or totals, since a model may rightly move or grow."""
    before, after = (
        [found for entry in side.entries for rule in _FUSION_RULES for found in rule(_untimed(entry))]
        for side in (gate.diff.before, gate.diff.after)
    )
    shares: dict[str, float] = defaultdict(float)
    for sign, found in [(-1, own) for own in before] + [(1, own) for own in after]:
        shares[found.rule] += sign * found.share
    known = {found.rule for found in before}
    for found in after:
        if found.rule not in known or shares[found.rule] > WORSE_SHARE:
            gate.failures.append(
                f"New `{found.rule}`{f' at {found.source[0]}' if found.source else ''}: {found.message}"
            )
    if {unit.id for unit in then.run.captures[0].units} == {unit.id for unit in now.run.captures[0].units}:
        old, new = (
            sum(sum(modelled_costs(e.program).values()) for e in side.entries)
            for side in (gate.diff.before, gate.diff.after)
        )
        if new > WORSE * old and not gate.failures:
            gate.failures.append(
                f"The program is the same, but by the HLO its kernels now compute and move {ratio(new / old)}"
                " times as much."
            )


def check_memory(gate: Gate, then: Study, now: Study, limit: float) -> None:
    old, new = (study.run.results[BASELINE].temp_bytes for study in (then, now))
    if old is None or new is None:
        gate.notes.append("Memory was not compared, because the compiler did not report it.")
    elif new > limit * old:
        gate.failures.append(f"Temporaries grew from {size(old)} to {size(new)}, beyond the limit of {limit:g}x.")


def slowdown(earlier: Outcome, limit: float) -> Judgement:
    """`earlier` is the old program, timed beside the new one; `faster` means that the new one is past the limit."""
    return look(earlier.log_ratios, limit - 1)


def check_time(gate: Gate, earlier: Outcome, limit: float) -> None:
    timing = slowdown(earlier, limit)
    gate.slowdown, gate.interval = timing.speedup, timing.interval
    if timing.speedup is None:
        gate.notes.append(f"Time was not compared: the earlier program did not run here. {earlier.message}")
    elif timing.verdict is Verdict.FASTER:
        gate.failures.append(
            f"It is {ratio(timing.speedup)}x slower, timed side by side here, beyond the limit of {limit:g}x."
        )
    elif timing.interval is None or timing.interval[1] > limit:
        gate.notes.append(
            f"It takes {ratio(timing.speedup)} times as long, and {count(timing.rounds, 'round')} could not tell"
            f" whether that is within the limit of {limit:g}x."
        )


def _untimed(entry: Entry) -> Subject:
    """Only one side has a profile, so both go by the model."""
    return Subject(replace(entry, program=entry.at(entry.program.module)))

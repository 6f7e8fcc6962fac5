"""Which passes change a result, and the source ops that they rewrite."""

from dataclasses import dataclass

from hloprobe.hlo import ops
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import Outcome
from hloprobe.verdicts.statistics import Verdict


@dataclass(frozen=True)
class OutputChange:
    outcome: Outcome
    ops: list[str]  # Source ops that only one side still computes as written.
    source: list[str]


def output_changes(study: Study) -> list[OutputChange]:
    """Passes that rewrite the user's ops come first. The others are more likely needed for correctness."""
    changes = []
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
        changes.append(OutputChange(outcome, list(kinds), list(filter(None, places))))
    rewriting = {"constant_folding", "cse", "dce"}  # These only clear the way for the pass that rewrites.
    return sorted(
        changes, key=lambda change: (not change.source, not rewriting.isdisjoint(change.outcome.setting.disabled))
    )

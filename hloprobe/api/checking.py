"""`hloprobe check`."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.gate import Gate
from hloprobe.api import measuring
from hloprobe.api.views import CHANGE_COLUMNS, Tables, flat_change, frame
from hloprobe.errors import HloprobeError
from hloprobe.execute import receiving, trust
from hloprobe.execute.opening import Request
from hloprobe.platforms import offline
from hloprobe.progress import Say
from hloprobe.report import documents
from hloprobe.report.terminal_advice import check_markdown
from hloprobe.run import xla_flags
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE
from hloprobe.strategies import check as checking
from hloprobe.strategies.context import Context

if TYPE_CHECKING:
    import pandas as pd


class Check(Tables):
    _TABLES = ("changes",)

    def __init__(self, gate: Gate) -> None:
        self.failures = gate.failures + gate.unchecked
        self.passed = not self.failures
        changes = documents.diff_document(gate.diff)["changes"]
        self._document: dict[str, Any] = {
            "passed": self.passed,
            "failures": self.failures,
            "slowdown": gate.slowdown,
            "interval": gate.interval,
            "changes": changes,
            "warnings": gate.unchecked,
            "markdown": "\n".join(check_markdown(gate, changes)),
        }

    @property
    def changes(self) -> pd.DataFrame:
        return frame(map(flat_change, self._document["changes"]), CHANGE_COLUMNS)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._document)

    def __repr__(self) -> str:
        return str(self._document["markdown"])

    def _repr_markdown_(self) -> str:
        return repr(self)


def check(
    request: Request, against: Path, max_slowdown: float | None, max_memory_growth: float | None, say: Say
) -> Check:
    """Compiles the workload for the device that the earlier run had, and holds it against that run."""
    if any(limit is not None and not limit >= 1 for limit in (max_slowdown, max_memory_growth)):
        raise HloprobeError("A limit is a ratio of 1 or more: 1.2 allows 20% more.")
    then = Study(earlier := RunFolder(against))
    if BASELINE not in then.run.results or 0 not in then.run.captures:
        raise HloprobeError(f"{against} has no baseline. Finish it with --resume, or sweep again.")
    if request.source and (target := then.run.header.source.get("target")):
        request.source["target"] = target | {
            "env": {k: v for k, v in target.get("env", {}).items() if k in offline.VARIABLES}
        }
    with measuring.compiled(request, say, run_it=max_slowdown is not None) as executor:
        python = None if max_slowdown is None else receiving.interpreter_for(executor.workers, earlier)
        if python and not checking.obstacle(executor.run, earlier, python):
            # The earlier program runs with its own variables and flags. Today's workload may name the same.
            needed, today = (
                [*trust.of_capture(run, 0), *trust.flags(xla_flags.words(run.header.xla_flags))]
                for run in (earlier, executor.run)
            )
            trust.Trust(earlier).require(claim for claim in needed if claim not in today)
        return Check(
            checking.check(Context.of(executor.run, executor, say), then, python, max_slowdown, max_memory_growth)
        )

"""`hloprobe check`."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloprobe.api.views import CHANGE_COLUMNS, Tables, flat_change, frame
from hloprobe.commands.check import strategy as checking
from hloprobe.commands.check.gate import Gate
from hloprobe.commands.check.interpreter import interpreter_for
from hloprobe.commands.check.markdown import check_markdown
from hloprobe.commands.inspect import diff_output
from hloprobe.driver import open_run
from hloprobe.driver.open_run import Request
from hloprobe.errors import HloprobeError
from hloprobe.execute import trust
from hloprobe.platforms import offline
from hloprobe.progress import Say
from hloprobe.race.context import Context
from hloprobe.run import xla_flags
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE
from hloprobe.study.study import Study

if TYPE_CHECKING:
    import pandas as pd


class Check(Tables):
    """Whether a program passed `check`. Printing it gives a summary in Markdown.

    Example:
        hloprobe.check("model.py", against="reference").failures
    """

    _TABLES = ("changes",)

    def __init__(self, gate: Gate) -> None:
        self.failures = gate.failures + gate.unchecked
        self.passed = not self.failures
        changes = diff_output.diff_document(gate.diff)["changes"]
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
    if request.source is None:
        raise HloprobeError("Give `check` a workload, or a script after `--`. `hloprobe diff` compares two runs.")
    then = Study(earlier := RunFolder(against))
    if BASELINE not in then.run.results or 0 not in then.run.captures:
        raise HloprobeError(f"{against} has no baseline. Finish it with --resume, or sweep again.")
    if target := then.run.header.source.target:
        request.source.target = target | {
            "env": {k: v for k, v in target.get("env", {}).items() if k in offline.VARIABLES}
        }
    with open_run.compiled(request, say, run_it=max_slowdown is not None) as executor:
        python = None if max_slowdown is None else interpreter_for(executor.workers, earlier)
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

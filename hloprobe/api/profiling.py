"""What `profile` returns, and the profile of a dump."""

from __future__ import annotations

import copy
import shlex
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloprobe.analysis.dumps import add_profile
from hloprobe.analysis.profile.breakdown import Breakdown
from hloprobe.api.inspecting import Input
from hloprobe.api.runs import Run
from hloprobe.api.views import Tables, findings_frame, frame
from hloprobe.dump.folder import FINAL
from hloprobe.dump.profile import is_trace, read_events
from hloprobe.errors import HloprobeError
from hloprobe.report import charts, terminal_profile, terminal_runs, text
from hloprobe.report.profile_documents import profile_document
from hloprobe.report.rows import Row
from hloprobe.report.run_documents import run_profile_document

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_TIMES = ("ms", "forward_ms", "backward_ms", "share", "kernels")


class Profile(Tables):
    _TABLES = ("lines", "scopes", "buffers", "findings")

    def __init__(self, document: Row, run: Run | None = None, is_new: bool = False) -> None:
        self._document, self._is_new = document, is_new
        self.run = run  # None for a dump.

    @classmethod
    def of_run(cls, run: Run, is_new: bool = False) -> Profile:
        return cls(run.to_dict() if is_new else run_profile_document(run._answer), run, is_new)

    @cached_property
    def lines(self) -> pd.DataFrame:
        return frame(self._document.get("lines", ()), ("place", *_TIMES))

    @cached_property
    def scopes(self) -> pd.DataFrame:
        return frame(self._document.get("scopes", ()), ("name", *_TIMES))

    @cached_property
    def buffers(self) -> pd.DataFrame:
        """Those live at the peak."""
        return frame(
            (self._document.get("memory") or {}).get("buffers", ()), ("bytes", "name", "kind", "shape", "source")
        )

    @cached_property
    def findings(self) -> pd.DataFrame:
        return findings_frame(self._document.get("findings", ()))

    def plot(self) -> Figure:
        """The costliest lines."""
        from hloprobe.report import plots

        lines = self._document.get("lines", [])[: charts.MAX_BARS]
        label = "milliseconds" if lines and lines[0]["ms"] else "estimated share of the work, not measured"
        return plots.bars([(line["place"].rpartition("/")[2], line["ms"] or line["share"]) for line in lines], label)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._document)

    def __repr__(self) -> str:
        if self.run:
            return "\n".join(terminal_runs.profile_run_text(self.run._answer, self._document))
        document = self._document
        paragraphs = [[document["summary"]], *terminal_profile.profile_text(document, lambda place: "")]
        ending = [terminal_runs.notes(document["warnings"])[1:], [f"Next:   {document['next']}"]]
        return "\n".join(text.joined(paragraphs + ending))

    def _repr_html_(self) -> str:
        from hloprobe.report import html

        lines, findings = self._document.get("lines", [])[:10], self._document.get("findings", [])
        title = "share" if lines and lines[0]["ms"] else "estimated share"
        tables = [
            (["line", title], [[line["place"], f"{line['share']:.0%}"] for line in lines]),
            (["line", "finding", "remedy"], [[", ".join(f["source"]), f["message"], f["remedy"]] for f in findings]),
        ]
        return html.fragment([self._document.get("summary", ""), *self._document["warnings"]], tables)


def of_dump(given: Input, trace: Path | None) -> Profile | None:
    """None for a workload, or for HLO that has yet to be optimized."""
    if is_trace(Path(given.path)) and not trace:
        raise HloprobeError(f"{given.path} is a trace. Give its HLO too: hloprobe profile DUMP --profile {given.path}")
    try:
        opened = None if given.needs_compiling else given.opened()
    except HloprobeError:
        if trace:
            raise
        return None  # It may be the name of a Python module; if not, running it says what is wrong.
    if opened:
        opened.entries = [entry for entry in opened.entries if entry.stage.name == FINAL]
    if not (opened and opened.entries):
        if trace:
            raise HloprobeError("--profile goes with a dump of optimized HLO. A workload is traced for you.")
        return None
    if trace:
        add_profile(opened, read_events(trace), str(trace))
        opened.entries = [entry for entry in opened.entries if entry.program.times]
    return Profile(_dump_document(Breakdown(opened)))


def _dump_document(breakdown: Breakdown) -> Row:
    opened = breakdown.opened
    warnings = opened.warnings
    if not breakdown.is_measured:
        warnings.append(
            "Nothing was timed. Add --profile TRACE, from jax.profiler.trace in the process that dumped it."
        )
    if breakdown.largest is None:
        warnings.append("There are no figures for memory, since the dump has no *buffer-assignment.txt beside its HLO.")
    return profile_document(breakdown) | {
        "modules": [entry.name for entry in opened.entries],
        "next": f"hloprobe show {shlex.quote(opened.label)}",
        "warnings": warnings,
    }

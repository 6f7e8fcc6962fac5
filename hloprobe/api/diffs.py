"""The difference between two programs, for Python."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hloprobe.analysis.dump_diff import DumpDiff, diff_opened
from hloprobe.analysis.dumps import Opened, add_profile
from hloprobe.api import views
from hloprobe.api.dumps import Dump, Hlo, opened
from hloprobe.api.runs import Run
from hloprobe.api.views import CHANGE_COLUMNS, Culprit, PathLike, Tables, flat_change, frame
from hloprobe.dump.profile import read_events
from hloprobe.report import charts, documents, rows

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def diff(
    before: PathLike | Hlo | Dump | Run,
    after: PathLike | Hlo | Dump | Run,
    *,
    profiles: tuple[PathLike, PathLike] | None = None,
) -> Diff:
    """Matches kernels by the work that they do. With kernel times on both sides, it also names culprits."""
    sides = [_opened(before), _opened(after)]
    for side, profile in zip(sides, profiles or (), strict=False):
        add_profile(side, read_events(Path(profile)), os.fspath(profile))
    return Diff(diff_opened(*sides))


class Diff(Tables):
    _TABLES = ("changes",)

    def __init__(self, found: DumpDiff) -> None:
        self._found = found

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row a change; unchanged kernels are left out."""
        return frame(map(flat_change, self._document["changes"]), CHANGE_COLUMNS)

    @property
    def culprits(self) -> list[Culprit]:
        return views.culprits(map(rows.culprit_row, self._found.culprits))

    def plot(self) -> Figure:
        """A waterfall of the measured times; without times, the number of changes of each kind."""
        from hloprobe.report import plots

        timed = [module for module in self._document["modules"] if module["before"]["ms"] and module["after"]["ms"]]
        if not timed:
            return plots.bars([(str(kind), n) for kind, n in self.changes["kind"].value_counts().items()], "changes")
        before, after = (sum(module[side]["ms"] for module in timed) for side in ("before", "after"))
        changes = [change for change in self._document["changes"] if change["before_ms"] is not None]
        return plots.waterfall(charts.waterfall(("before", before), changes, ("after", after)))

    def report(self, path: PathLike) -> Path:
        """Writes the HTML report."""
        from hloprobe.report import html

        html.write_page(Path(path), html.diff_page(self._found, []))
        return Path(path)

    def to_dict(self) -> dict[str, Any]:
        """What `hloprobe diff --json` prints."""
        return documents.diff_document(self._found)

    @cached_property
    def _document(self) -> dict[str, Any]:
        return self.to_dict()

    def __repr__(self) -> str:
        return " ".join(documents.diff_headline(self._found))

    def _repr_html_(self) -> str:
        from hloprobe.report import html, terminal_dumps

        body = [
            [c["module"], c["description"], "; ".join(terminal_dumps.change_facts(c))]
            for c in self._document["changes"][:20]
        ]
        return html.fragment([repr(self)], [(["module", "change", ""], body)])


def _opened(side: PathLike | Hlo | Dump | Run) -> Opened:
    """A copy, since adding a profile changes it."""
    if isinstance(side, Hlo):
        return Opened(side.name, [replace(side._entry)])
    if isinstance(side, Dump):
        return replace(side._opened, entries=[replace(entry) for entry in side._opened.entries])
    return opened(side.path if isinstance(side, Run) else side, None, None, None)

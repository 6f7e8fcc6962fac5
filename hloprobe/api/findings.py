"""What `lint` returns."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hloprobe.analysis.lint.findings import Finding
from hloprobe.api.views import Tables, findings_frame
from hloprobe.report.profile_documents import cost_text, finding_row
from hloprobe.report.terminal_advice import lint_text

if TYPE_CHECKING:
    import pandas as pd


class Findings(Tables):
    _TABLES = ("findings",)

    def __init__(self, findings: list[Finding], notes: list[str]) -> None:
        self._rows, self.warnings = list(map(finding_row, findings)), notes

    @cached_property
    def findings(self) -> pd.DataFrame:
        """Worst first."""
        return findings_frame(self._rows)

    @property
    def passed(self) -> bool:
        """False if an op is not supported."""
        return all(row["rule"] != "unsupported-op" for row in self._rows)

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy({"findings": self._rows, "warnings": self.warnings})

    def __repr__(self) -> str:
        return "\n".join(lint_text(self._rows, self.warnings))

    def _repr_html_(self) -> str:
        from hloprobe.report import html

        body = [[", ".join(row["source"]), row["message"], cost_text(row), row["remedy"]] for row in self._rows]
        said = self.warnings if self._rows else ["No findings.", *self.warnings]
        return html.fragment(said, [(["line", "finding", "cost", "remedy"], body)])

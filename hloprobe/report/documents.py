"""The JSON of `diff` and `passes`. docs/json.md lists the fields."""

import itertools
from collections import Counter
from dataclasses import asdict

from hloprobe.analysis.diff.changes import Comparison
from hloprobe.analysis.dump_diff import DumpDiff
from hloprobe.analysis.dumps import Entry
from hloprobe.analysis.estimates import estimate
from hloprobe.analysis.passes.timeline import is_pass, timeline
from hloprobe.analysis.study import Study
from hloprobe.analysis.wording import count
from hloprobe.report import rows
from hloprobe.report.memory_growth import growth_row
from hloprobe.report.phrases import regressed
from hloprobe.report.rows import Row
from hloprobe.run.records import BASELINE


def diff_headline(found: DumpDiff) -> list[str]:
    changed = [comparison for comparison in found.comparisons if comparison.diff.changes]
    if not changed:
        return ["No kernel changed." if found.comparisons else "No module is on both sides."]
    total = sum(len(comparison.diff.changes) for comparison in changed)
    first = f"{count(total, 'change')} in {len(changed)} of {count(len(found.comparisons), 'module')}."
    if found.culprits:
        slower = found.before if found.culprits[0].slower_is_before else found.after
        return [first, f"In {slower.label}, {regressed(found.culprits[0])}"]
    if any(c.diff.before.program.times and c.diff.after.program.times for c in changed):
        return [first, "By the profiles, no change costs enough to be a culprit."]
    return [first, "Without a profile of each side nothing was measured, so there is no culprit."]


def diff_document(found: DumpDiff) -> Row:
    changes = [row for comparison in found.comparisons for row in rows.change_rows(comparison)]
    return {
        "before": found.before.label,
        "after": found.after.label,
        "summary": " ".join(diff_headline(found)),
        "modules": [_compared(comparison.module, comparison) for comparison in found.comparisons],
        "only_before": [entry.name for entry in found.only_before],
        "only_after": [entry.name for entry in found.only_after],
        "changes": changes,
        "memory_changes": list(filter(None, itertools.starmap(growth_row, found.pairs))),
        "culprits": [rows.culprit_row(culprit) for culprit in found.culprits],
        "errors": found.before.problems + found.after.problems,
        "warnings": found.before.notes + found.after.notes,
    }


def _compared(name: str, comparison: Comparison) -> Row:
    row: Row = {"name": name, "unchanged": len(comparison.diff.unchanged), "changes": len(comparison.diff.changes)}
    for label, side in (("before", comparison.diff.before), ("after", comparison.diff.after)):
        program = side.program
        row[label] = {
            "kernels": len(program.kernels),
            "ms": rows.milliseconds(program, program.kernels) if program.times else None,
            "xla_estimate": rows.estimate_row(estimate(program.kernels)),
        }
    return row


def run_passes(study: Study) -> list[Row]:
    """What the compiler's log says that it ran."""
    result = study.run.results.get(BASELINE)
    return [
        {"name": p.name, "changed": bool(p.changed), "runs": p.runs, "seconds": p.seconds}
        for p in (result.passes if result else ())
        if not p.pipeline
    ]


def timeline_rows(entries: list[Entry], problems: list[str]) -> list[Row]:
    return [
        {"module": entry.name, "module_number": entry.dumped.number, **asdict(step)}
        for entry in entries
        for step in timeline(entry.dumped, problems)
    ]


def dump_passes(steps: list[Row]) -> list[Row]:
    """What a dump shows: only the passes that it was written after."""
    own = [row for row in steps if is_pass(row["name"])]
    runs, changed = Counter(row["name"] for row in own), {row["name"] for row in own if row["changed"]}
    return [
        {"name": name, "changed": name in changed, "runs": number, "seconds": None} for name, number in runs.items()
    ]

"""What `diff` and `passes` print."""

from hloprobe.analysis.blame.culprits import Culprit
from hloprobe.analysis.wording import count, duration, lines_text, some
from hloprobe.report.memory_growth import growth_text
from hloprobe.report.rows import Row, estimate_text
from hloprobe.report.text import clipped, table


def diff_text(document: Row, culprits: list[Culprit], limit: int | None) -> list[str]:
    lines = [document["summary"]]
    changes = iter(document["changes"])
    for module in document["modules"]:
        own = [next(changes) for _ in range(module["changes"])]
        if not own:
            continue
        before, after = module["before"], module["after"]
        times = f"; {duration(before['ms'])} → {duration(after['ms'])}" if before["ms"] and after["ms"] else ""
        lines += [
            "",
            (
                f"{module['name']}: {before['kernels']} → {after['kernels']} kernels,"
                f" {module['unchanged']} unchanged{times}"
            ),
        ]
        for change in own[:limit]:
            lines += [f"  {change['kind']}: {change['description']}", *(f"    {fact}" for fact in change_facts(change))]
        if limit and len(own) > limit:
            lines.append(f"  and {count(len(own) - limit, 'smaller change')}; --all lists them.")
        if before["ms"] and after["ms"]:
            explained = sum(change["after_ms"] - change["before_ms"] for change in own)
            lines.append(f"  remainder, in unchanged kernels: {duration(after['ms'] - before['ms'] - explained)}")
    lines += [line for said in map(growth_text, document["memory_changes"]) if said for line in ("", *said)]
    for label, key in ((document["before"], "only_before"), (document["after"], "only_after")):
        lines += ["", f"Only in {label}: {some(document[key], 8)}"] if document[key] else []
    if culprits:
        from hloprobe.report.terminal_runs import culprit_text  # Slow to load, and most diffs have none.

        lines += [line for culprit in culprits[:5] for line in ("", *culprit_text(culprit, []))]
    return lines + (["", f"Report: {document['report']}"] if "report" in document else [])


def change_facts(change: Row) -> list[str]:
    facts = []
    if change["before_ms"] is not None:
        facts.append(f"measured: {duration(change['before_ms'])} → {duration(change['after_ms'])}")
    if change["before_xla_estimate"] or change["after_xla_estimate"]:
        facts.append(
            f"XLA's estimate: {estimate_text(change['before_xla_estimate'])} →"
            f" {estimate_text(change['after_xla_estimate'])}"
        )
    if change["source"]:
        facts.append(f"source: {lines_text(change['source'])}")
    return facts + ([f"match: {change['match']}"] if change["match"] in ("likely", "guess") else [])


def passes_text(passes: list[Row], show_all: bool) -> list[str]:
    changed = [row for row in passes if row["changed"]]
    seconds = sum(row["seconds"] for row in passes)
    body = [
        [row["name"], "yes" if row["changed"] else "no", row["runs"], duration(row["seconds"] * 1e3)]
        for row in passes
        if show_all or row["changed"]
    ]
    lines = [
        (
            f"{len(changed)} of {len(passes)} passes change this program."
            f" Together the passes take {duration(seconds * 1e3)}."
        ),
        "",
    ]
    lines += table(["pass", "changed", "runs", "compile time"], body, right=["runs", "compile time"])
    rest = [row["name"] for row in passes if not row["changed"]]
    return lines + ([] if show_all else ["", f"Ran and changed nothing: {', '.join(rest)}"])


def timeline_text(steps: list[Row]) -> list[str]:
    lines: list[str] = []
    starts = [
        at
        for at, row in enumerate(steps)
        if at == 0 or row["module_number"] != steps[at - 1]["module_number"] or row["module"] != steps[at - 1]["module"]
    ]
    for start, end in zip(starts, [*starts[1:], len(steps)], strict=True):
        body = [
            [
                "" if row["step"] is None else row["step"],
                "(passes that were not dumped)" if row["name"] == "pipeline-start" else row["name"],
                clipped(row["pipeline"], 40),
                row["instructions"],
                _signed(row["instructions_added"]),
                row["fusions"],
                _signed(row["fusions_added"]),
            ]
            for row in steps[start:end]
        ]
        lines += [
            "",
            steps[start]["module"],
            *table(
                ["step", "after", "pipeline", "instructions", "±", "fusions", "± "],
                body,
                right=["instructions", "fusions"],
            ),
        ]
    if all(row["step"] is None for row in steps):
        lines += [
            "",
            (
                "This dump has no stages between the first and the last."
                " Add --xla_dump_hlo_pass_re=.* to XLA_FLAGS for them."
            ),
        ]
    return lines[1:]


def _signed(number: int) -> str:
    return f"{number:+}" if number else ""

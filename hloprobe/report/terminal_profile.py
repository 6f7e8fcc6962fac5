"""What `profile` prints, and findings wherever they are shown."""

from collections import defaultdict
from collections.abc import Callable

from hloprobe.analysis.lint.findings import Resource
from hloprobe.analysis.profile.breakdown import Breakdown
from hloprobe.analysis.profile.origins import is_a_line
from hloprobe.analysis.wording import amount, count, duration, lines_text, size, some
from hloprobe.report.profile_documents import compile_row, cost_text, finding_row
from hloprobe.report.rows import Row
from hloprobe.report.text import clipped, table
from hloprobe.worker.protocol import argument_of

MAX_LINES, MAX_ROWS, MAX_PARTS = 10, 5, 5
# Rows under this share are left to the JSON and the report.
LEAST_SHARE = 0.01
MOST = 0.4

SourceLine = Callable[[str], str]


def profile_text(document: Row, code_at: SourceLine) -> list[list[str]]:
    """Paragraphs."""
    findings = findings_text(document["findings"]) or [["No findings: no known mistake costs 2% of any of these."]]
    return [
        _script(document["script"]),
        _time(document, code_at),
        _other_ways(document),
        _limits(document["limits"]),
        _memory(document["memory"]),
        _compile(document["compile"]),
        *findings,
    ]


def compile_paragraphs(breakdown: Breakdown) -> list[list[str]]:
    """The passes are often the smaller part of a compile."""
    findings = [finding_row(finding) for finding in breakdown.findings if finding.costs is Resource.COMPILE_TIME]
    return [_compile(compile_row(breakdown)), *findings_text(findings)]


def lines_table(lines: list[Row], code_at: SourceLine) -> list[str]:
    has_backward = any(line["backward_ms"] for line in lines)
    body = [
        [
            _ms(line["ms"]),
            f"{line['share']:.0%}",
            *(_ms(line[key]) if has_backward else "" for key in ("forward_ms", "backward_ms")),
            line["place"],
            clipped(code_at(line["place"]), 70),
        ]
        for line in lines
    ]
    header = ["time", "share" if lines[0]["ms"] else "estimated share", "forward", "backward", "line", ""]
    return table(header, body, right=header[:4])


def findings_text(findings: list[Row], workload: str = "") -> list[list[str]]:
    """A paragraph each. With a workload, it says how to measure each remedy."""
    several, paragraphs = len({finding["module"] for finding in findings}) > 1, []
    for finding in findings:
        where = lines_text(finding["source"], 3) or some(finding["kernels"]) or finding["module"]
        lines = [
            f"{finding['rule']}: {where}" + (f" in {finding['module']}" if several else ""),
            f"  {finding['message']}",
        ]
        lines += [f"  Cost: {cost}."] if (cost := cost_text(finding)) else []
        lines.append(f"  Remedy: {finding['remedy']}")
        lines += [f"  Test it: hloprobe sweep {workload} {finding['test']}"] if finding["test"] and workload else []
        paragraphs.append(lines)
    return paragraphs


def script_sentence(script: Row) -> str:
    keys = {
        "trace": "tracing",
        "compile": "compiling",
        "xla": "running in XLA",
        "other": "in Python, imports and input",
    }
    listed = ", ".join(f"{_seconds(script[f'{key}_seconds'])} {what}" for key, what in keys.items())
    return f"The script took {_seconds(script['seconds'])}: {listed}."


def memory_sentence(memory: Row) -> str:
    kinds = {"argument": "arguments", "output": "outputs", "temporary": "temporaries"}
    listed = ", ".join(f"{size(memory[f'{key}_bytes'])} of {what}" for key, what in kinds.items())
    is_large = memory["constant_bytes"] >= LEAST_SHARE * memory["peak_bytes"]
    constants = f" Its constants take {size(memory['constant_bytes'])} more." if is_large else ""
    return f"Memory of {memory['module']}, by XLA's count: {size(memory['peak_bytes'])}, with {listed}.{constants}"


def compile_sentence(compiled: Row) -> str:
    keys = {"trace": "tracing and lowering", "passes": "in XLA's passes", "codegen": "generating code"}
    listed = ", ".join(
        f"{_seconds(seconds)} {what}" for key, what in keys.items() if (seconds := compiled[f"{key}_seconds"])
    )
    return f"Compiling took {_seconds(compiled['seconds'])}: {listed}."


def held_together(memory: Row) -> list[tuple[int, str, list[str]]]:
    """Bytes, what they are, and their lines. An argument's leaves go together, and so do a line's like buffers."""
    groups = defaultdict(list)
    for buffer in memory["buffers"]:
        is_argument = buffer["kind"] == "argument"
        key = (argument_of(buffer["name"]),) if is_argument else (buffer["shape"], *buffer["source"])
        groups[buffer["kind"], *key].append(buffer)
    rows = []
    for (kind, name, *_), own in groups.items():
        if kind == "argument":
            one = f"{own[0]['name']}, {own[0]['shape']}"
            what = f"argument {one if len(own) == 1 else f'{name}, {len(own)} arrays'}"
        else:
            what = f"{kind} {name}" + (f", {len(own)} of them" if len(own) > 1 else "")
        rows.append((sum(buffer["bytes"] for buffer in own), what, [] if kind == "argument" else own[0]["source"]))
    return sorted(rows, key=lambda row: -row[0])


def _script(script: Row | None) -> list[str]:
    if script is None:
        return []
    again = [
        f"`{function['name']}` was compiled {function['compiles']} times"
        + (f", as {some([f'`{name}`' for name in function['changed']])} changed." if function["changed"] else ".")
        for function in sorted(script["recompiled"], key=lambda function: -function["seconds"])[:3]
    ]
    return [script_sentence(script), *again]


def _time(document: Row, code_at: SourceLine) -> list[str]:
    lines = document["lines"]
    shown = [line for line in lines[:MAX_LINES] if line["share"] >= LEAST_SHARE] or lines[:1]
    if not shown:
        return []
    rest = [
        f"{_ms(sum(line['ms'] or 0 for line in lines[len(shown) :]))} in {count(len(lines) - len(shown), 'other line')}"
    ]
    listed = rest if len(lines) > len(shown) and shown[0]["ms"] else []
    if shown[0]["ms"] and document["remainder_ms"] > 1e-6 * document["ms"]:
        listed.append(f"{_ms(document['remainder_ms'])} in dispatch, waiting, and kernels with no line")
    return lines_table(shown, code_at) + ([f"The rest: {'; '.join(listed)}."] if listed else [])


def _other_ways(document: Row) -> list[str]:
    titles = {"functions": "function", "scopes": "scope", "kinds": "kind"}
    said = [f"By {title}: {parts(document[key])}" for key, title in titles.items() if len(document[key]) > 1]
    # Where one call of a library is most of the program, the user's lines say little.
    says_little = any(line["share"] > MOST or not is_a_line(line["place"]) for line in document["lines"][:1])
    inside = document["library_lines"][:3] if says_little else []
    return said + ([f"Inside libraries: {parts(inside)}"] if inside else [])


def parts(totals: list[Row]) -> str:
    shown = [total for total in totals[:MAX_PARTS] if total["share"] >= LEAST_SHARE] or totals[:1]
    return ", ".join(f"{total['name']} {total['share']:.0%}" for total in shown)


def _limits(limits: Row | None) -> list[str]:
    if not (limits and limits["kernels"]):
        return []
    body = [
        [
            clipped(kernel["name"], 40),
            _ms(kernel["ms"]),
            size(kernel["bytes_per_second"]),
            amount(kernel["flops_per_second"]) if kernel["flops_per_second"] else "",
            _ms(kernel["estimated_saving_ms"]) or "nothing",
            lines_text(kernel["source"], 2),
        ]
        for kernel in limits["kernels"][:MAX_ROWS]
        if kernel["estimated_saving_ms"] >= LEAST_SHARE * limits["kernels"][0]["estimated_saving_ms"]
    ]
    header = ["kernel", "time", "bytes a second", "flops a second", "could save at most", "line"]
    return [
        f"Estimated distance from this device's limits, {size(limits['bytes_per_second'])} and"
        f" {amount(limits['flops_per_second'])}flop a second:",
        *table(header, body, right=header[1:5]),
    ]


def _memory(memory: Row | None) -> list[str]:
    if memory is None:
        return []
    large = [row for row in held_together(memory)[:MAX_ROWS] if row[0] >= LEAST_SHARE * memory["peak_bytes"]]
    body = [[size(held), what, some(source)] for held, what, source in large]
    return [
        memory_sentence(memory),
        *(table(["size", "held at the peak", "line"], body, right=["size"]) if body else []),
    ]


def _compile(compiled: Row) -> list[str]:
    said = []
    if compiled["seconds"]:
        slowest = ", ".join(f"{p['name']} {_seconds(p['seconds'])}" for p in compiled["passes"][:3])
        said += [compile_sentence(compiled), *([f"Slowest passes: {slowest}"] if slowest else [])]
    if most := ", ".join(f"{row['instructions']:,} at {row['place']}" for row in compiled["lines"][:3]):
        said.append(f"Of its {count(compiled['instructions'], 'instruction')}: {most}")
    return said


def _ms(value: float | None) -> str:
    return duration(value) if value else ""


def _seconds(value: float) -> str:
    return duration(value * 1e3)

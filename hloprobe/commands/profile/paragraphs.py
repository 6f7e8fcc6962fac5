"""The parts of a profile that --verbose adds."""

from collections import defaultdict

from hloprobe.commands.paragraphs import LEAST_SHARE
from hloprobe.render.blocks import Block, Table
from hloprobe.render.text import clipped
from hloprobe.study.phrases import Calls
from hloprobe.study.rows import Row
from hloprobe.wording import amount, count, duration, lines_text, size, some
from hloprobe.worker.protocol import argument_of

MAX_ROWS = 5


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


def limits_paragraph(limits: Row | None, calls: Calls) -> list[Block]:
    if not (limits and limits["kernels"]):
        return []
    body = [
        [
            clipped(kernel["name"], 40),
            calls.time(kernel["ms"]),
            size(kernel["bytes_per_second"]),
            amount(kernel["flops_per_second"]) if kernel["flops_per_second"] else "",
            calls.time(kernel["estimated_saving_ms"]) or "nothing",
            lines_text(kernel["source"], 2),
        ]
        for kernel in limits["kernels"][:MAX_ROWS]
        if kernel["estimated_saving_ms"] >= LEAST_SHARE * limits["kernels"][0]["estimated_saving_ms"]
    ]
    header = ["kernel", "time", "bytes a second", "flops a second", "could save at most", "line"]
    return [
        f"Estimated distance from this device's limits, {size(limits['bytes_per_second'])} and"
        f" {amount(limits['flops_per_second'])}flop a second:",
        Table(header, body, right=header[1:5]),
    ]


def memory_table(memory: Row | None) -> list[Block]:
    if memory is None:
        return []
    large = [row for row in held_together(memory)[:MAX_ROWS] if row[0] >= LEAST_SHARE * memory["peak_bytes"]]
    body = [[size(held), what, some(source)] for held, what, source in large]
    return [Table(["size", "held at the peak", "line"], body, right=["size"])]


def compile_details(compiled: Row) -> list[str]:
    said = []
    if compiled["seconds"]:
        slowest = ", ".join(f"{p['name']} {duration(p['seconds'] * 1e3)}" for p in compiled["passes"][:3])
        said += [f"Slowest passes: {slowest}"] if slowest else []
    if most := ", ".join(f"{row['instructions']:,} at {row['place']}" for row in compiled["lines"][:3]):
        said.append(f"Of its {count(compiled['instructions'], 'instruction')}: {most}")
    return said

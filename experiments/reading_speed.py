"""Parsing, diffing and reporting a large module, against XLA's parser and at ten times the size.

python experiments/reading_speed.py LARGE.hlo
"""

import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from common import HLOPROBE, ROOT

import hloprobe
from hloprobe.hlo import fingerprint, printer, shapes
from hloprobe.hlo.parser import parse
from hloprobe.program.diff.changes import diff_programs
from hloprobe.program.program import Program


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        shapes.parse_shape.cache_clear()
        fingerprint._split.cache_clear()
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        del result
    return min(times)


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def edited(text: str) -> str:
    """One op changed early in the entry computation, so that nearly every value after it differs."""
    head, mark, entry = text.partition("ENTRY")
    return head + mark + entry.replace(" multiply(", " maximum(", 1)


def repeated(text: str, times: int) -> str:
    """A module whose entry calls that many renamed copies of this one, each on parameters of its own."""
    blocks, lines = [], []
    for copy in range(times):
        [module] = parse(text)
        for computation in module.computations:
            computation.name += f"_copy{copy}"
        blocks += [printer.computation_text(c, printer.with_callees) for c in module.computations]
        own = {f"p{len(lines) + n}": p for n, p in enumerate(module.entry.parameters)}
        numbered = sum("parameter(" in line for line in lines)
        lines += [f"{name} = {p.shape.text} parameter({numbered + n})" for n, (name, p) in enumerate(own.items())]
        lines.append(f"c{copy} = {module.entry.root.shape.text} call({', '.join(own)}), to_apply={module.entry.name}")
    return "\n".join(["HloModule large", *blocks, "ENTRY all {", *lines, "}"])


def diff_seconds(text: str, other: str, repeats: int = 3) -> float:
    a, b = parse(text)[0], parse(other)[0]
    return fastest(lambda: diff_programs(Program(a), Program(b)), repeats)


def main() -> None:
    small = next((ROOT / "tests/data/dumps/tpu").glob("*.txt"))
    show = fastest(lambda: subprocess.run([*HLOPROBE, "show", small], capture_output=True, check=True))
    print(f"hloprobe show on a small file: {show:.2f} s")

    from jaxlib import _hlo

    text = Path(sys.argv[1]).read_text()
    ours, theirs = fastest(lambda: parse(text)), fastest(lambda: _hlo.hlo_module_from_text(text))
    print(
        f"parse {parse(text)[0].instruction_count} instructions: {ours:.2f} s; XLA {theirs:.2f} s;"
        f" {ours / theirs:.1f} times"
    )
    for title, other in (("itself", text), ("an early edit", edited(text))):
        seconds = diff_seconds(text, other)
        print(f"diff against {title}: {seconds:.2f} s; {seconds / (2 * ours):.1f} times parsing the two")

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("a.hlo", "b.hlo", "report.html")]
        paths[0].write_text(text)
        paths[1].write_text(edited(text))
        found = hloprobe.diff(*paths[:2])
        seconds = fastest(lambda: found.report(paths[2]), 1)
        print(f"report: {seconds:.2f} s; {seconds / ours:.1f} times parsing; {paths[2].stat().st_size / 1e6:.1f} MB")

    costs = []
    for size in (1, 10):
        own = repeated(text, size)
        other = re.sub(r" multiply\(", " maximum(", own, count=1)
        both = peak_bytes(lambda: diff_programs(Program(parse(own)[0]), Program(parse(other)[0])))  # noqa: B023
        costs.append((fastest(lambda: parse(own), 3), diff_seconds(own, other, 2), both))  # noqa: B023
    growth = [large / small for small, large in zip(*costs, strict=True)]
    print("at ten times the size: parse {:.1f}, diff {:.1f}, memory {:.1f} times".format(*growth))


if __name__ == "__main__":
    main()

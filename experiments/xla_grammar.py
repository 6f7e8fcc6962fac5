"""Holds our parser against XLA's, on the .hlo files and the parser's test cases in a checkout of XLA.

python xla_grammar.py CHECKOUT
"""

import multiprocessing
import os
import re
import sys
from collections import Counter
from pathlib import Path

from jaxlib import _hlo

from hloprobe import HloprobeError
from hloprobe.hlo.parser import parse
from hloprobe.hlo.pasted import hlo_text

MAX_BYTES = 700_000


def cases(checkout: Path) -> list[tuple[str, str, str]]:
    files = (path for path in sorted(checkout.rglob("*.hlo")) if path.stat().st_size < MAX_BYTES)
    test = (checkout / "xla/hlo/parser/hlo_parser_test.cc").read_text()
    strings = re.finditer(r'R"(\w*)\((.*?)\)\1"', test, re.S)
    return [
        *(("files", str(path), path.read_text(errors="replace")) for path in files),
        *(("test cases", f"line {len(test[: found.start()].splitlines())}", found[2]) for found in strings),
    ]


def reprinted(text: str) -> str | None:
    """By XLA, in a child, since some texts make it abort."""
    ours, theirs = multiprocessing.Pipe()
    if not (child := os.fork()):
        try:
            os.close(2)
            theirs.send(_hlo.hlo_module_from_text(text).to_string())
        finally:
            os._exit(0)
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return None
    finally:
        os.waitpid(child, 0)


def entry(text: str) -> Counter:
    """XLA's printer writes every instruction out with its shape, so this checks inline ones and inferred shapes."""
    module = parse(hlo_text(text, "case"))[0]
    return Counter((i.opcode, i.shape.dims, i.shape.bytes, len(i.operands)) for i in module.entry.instructions)


if __name__ == "__main__":
    counts = Counter()
    for kind, name, text in cases(Path(sys.argv[1])):
        first = text.split("// -----")[0]
        if (printed := reprinted(first)) is None:
            counts[kind, "XLA refuses"] += 1
            continue
        try:
            parse(hlo_text(text, name), name)
            result = "agree" if entry(first) == entry(printed) else "differ"
        except HloprobeError as error:
            result = "we refuse"
            print(error)
        counts[kind, result] += 1
        if result == "differ":
            print(name, "ours:", *entry(first) - entry(printed), "XLA's:", *entry(printed) - entry(first))
    print(*(f"{kind}, {result}: {count}" for (kind, result), count in sorted(counts.items())), sep="\n")

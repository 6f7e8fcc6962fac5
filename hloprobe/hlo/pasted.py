"""Finds HLO in a log or a message, and says what a text is when it has none."""

import re

from hloprobe.errors import HloprobeError
from hloprobe.hlo.syntax import LOOSE, START

MLIR = re.compile(r"^[ \t]*(?:module(?: @| attributes| \{)|func\.func\b|\"builtin\.module\")", re.M)
_FIRST_WORD = re.compile(r"HloModule \S|ENTRY \S")
_LOOKALIKES = (
    (r"\A\s*\Z", "is empty"),
    (MLIR.pattern, "is StableHLO (MLIR), which is read only when that file is named"),
    (r"\A.{0,4000}\x00|\A\n.{0,200}[\x01-\x08\x12\x1a]", "is binary, perhaps a protobuf or a profile"),
    (r"^; ModuleID|^target (triple|datalayout)", "is LLVM IR"),
    (r"^\.version \d", "is PTX"),
    (r"^(BufferAssignment|allocation \d|Total bytes|Memory Space)", "is a buffer or memory report"),
    (r"\A\s*(<!DOCTYPE|<html|<\?xml|<svg)", "is a web page or XML"),
    (r"\A\s*digraph", "is a Graphviz graph"),
    (r"\A\s*\{ lambda", "is a jaxpr"),
    (r"^\s*entry_computation_name: ", "is a protobuf printed as text"),
    (r"HloModule [^\n]{0,2000}?\\n", "has its line breaks written as \\n, so print the string and save that"),
    (r"\A\s*[\[{]", "is JSON"),
    (r"^(import \w|from [\w.]+ import|def \w+\()", "is Python, which needs a name that ends in .py"),
)


def hlo_text(text: str, origin: str) -> str:
    """The text without a log's prefixes. Its lines keep their numbers, and the parser skips those around the HLO."""
    text = _without_prefixes(text)
    is_escaped = text.count("\n", 0, 10_000) < 3 and "{\\n" in text
    if START.search(text) and not is_escaped:
        return text
    head = text[:200_000]
    seems = next((what for pattern, what in _LOOKALIKES if re.search(pattern, head, re.M | re.S)), None)
    if seems is None and LOOSE.search(head):
        return text
    raise HloprobeError(
        f"{origin} {seems or 'is not HLO text'}. HLO text starts with `HloModule`;"
        " XLA_FLAGS=--xla_dump_to=DIR writes it."
    )


def _without_prefixes(text: str) -> str:
    """A prefix is what stands before the module's first word and, but for its digits, before the lines after it."""
    first = _FIRST_WORD.search(text)
    start = text.rfind("\n", 0, first.start()) + 1 if first else 0
    words = text[start : first.start()].split()[:20] if first else []
    if not words or words[0] in ("//", "/*"):
        return text
    following = [line for line in text[start : start + (1 << 20)].split("\n", 8)[1:8] if line.strip()][:2]
    for count in range(len(words), 0, -1):
        parts = (re.sub(r"\d+", r"\\d++", re.escape(word)) for word in words[:count])
        prefix = re.compile(r"^[ \t]*+" + r"[ \t]++".join(parts) + " ?", re.M)
        if following and all(map(prefix.match, following)):
            return prefix.sub("", text)
    return text

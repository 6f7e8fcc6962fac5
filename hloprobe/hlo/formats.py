"""Tells the forms that a program is saved in by their contents, since their names vary."""

import re
from enum import StrEnum
from pathlib import Path

from hloprobe.hlo.files import read_head
from hloprobe.hlo.pasted import MLIR


class Format(StrEnum):
    HLO = "hlo"  # Or no program at all, which reading it will say.
    STABLEHLO = "stablehlo"
    BYTECODE = "bytecode"  # StableHLO's.
    PROTO = "proto"


def format_of(path: Path) -> Format:
    head = read_head(path)
    if head.startswith(b"ML\xefR"):
        return Format.BYTECODE
    if re.match(rb"\n[\x01-\xff].{0,400}?[\x12\x1a].", head, re.S) and b"HloModule " not in head[:400]:
        return Format.PROTO
    # Enough to find ASCII words in any encoding.
    text = re.sub(rb"[\0\r\x80-\xff]", b"", head).decode()
    is_mlir = (MLIR.search(text) or re.match(r"\s*#loc\d* = loc\(", text)) and "HloModule" not in text
    return Format.STABLEHLO if is_mlir else Format.HLO

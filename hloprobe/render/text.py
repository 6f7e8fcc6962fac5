"""Plain text for the terminal."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def table(header: Sequence[str], body: Sequence[Sequence[object]], right: Sequence[str] = ()) -> list[str]:
    """Aligned columns; one that is empty in every row is left out."""
    cells = [list(header), *([" ".join(str(cell).split()) for cell in row] for row in body)]
    widths = [max(len(row[n]) for row in cells) if any(row[n] for row in cells[1:]) else 0 for n in range(len(header))]
    return [
        "  ".join(
            cell.rjust(width) if title in right else cell.ljust(width)
            for cell, width, title in zip(row, widths, header, strict=True)
            if width
        ).rstrip()
        for row in cells
    ]


def joined(paragraphs: Sequence[Sequence[str]]) -> list[str]:
    """With a blank line between those that are not empty."""
    return [line for paragraph in paragraphs if paragraph for line in ("", *paragraph)][1:]


def indented(text: str, by: str = "  ") -> list[str]:
    return [by + line for line in text.splitlines()]


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def harmless(text: str) -> str:
    """A name from a file must not be able to drive the terminal."""
    return _CONTROL.sub("\ufffd", text)

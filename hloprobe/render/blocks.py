"""An answer as blocks. A command writes each sentence once, and the terminal, the page and a notebook all draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    right: Sequence[str] = ()  # The titles of the columns that are aligned to the right.

    @property
    def filled_columns(self) -> list[int]:
        return [at for at in range(len(self.header)) if any(row[at] not in ("", None) for row in self.rows)]


@dataclass(frozen=True)
class Code:
    """Text to copy."""

    text: str


@dataclass(frozen=True)
class Patch:
    text: str  # A unified diff, to read.
    data: bytes  # The same, to apply.
    shows_helpers: bool = False  # Whether the functions that it adds are the point of it.


@dataclass(frozen=True)
class SourceLine:
    place: str
    code: str


# A string is a sentence or two, in which `backticks` mark code.
Block = str | Table | Code | Patch | SourceLine
Paragraph = Sequence[Block]


@dataclass(frozen=True)
class NextStep:
    command: str
    purpose: str = ""
    label: str = "Next"


@dataclass
class Answer:
    lead: str  # The answer itself, in one line.
    body: list[Paragraph] = field(default_factory=list)
    details: list[Paragraph] = field(default_factory=list)  # For --verbose.
    next_step: NextStep | None = None
    notes: list[str] = field(default_factory=list)
    setting: str = ""  # The one whose figure the lead gives, if others could be taken for it.

    @property
    def summary(self) -> str:
        """Its sentences, with the places that they are about."""
        blocks = (block for paragraph in self.body for block in paragraph)
        said = (f"At {block.place}:" if isinstance(block, SourceLine) else block for block in blocks)
        return " ".join([self.lead, *(sentence for sentence in said if isinstance(sentence, str))])


def from_lines(lines: Iterable[str]) -> list[Block]:
    """Reads advice in which code is indented by four spaces."""
    return [Code(line[4:].replace("\n    ", "\n")) if line.startswith("    ") else line for line in lines]

"""A parsed HLO module."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from hloprobe.hlo.shapes import Shape
from hloprobe.hlo.syntax import STRING, read_attributes, unquote

_METADATA_FIELD = re.compile(rf"(\w+)=({STRING}|\d+)", re.S)
_LIBRARY_FILE = re.compile(
    r"[/\\](site|dist)-packages[/\\]|[/\\]lib[/\\]python3[.\d]*[/\\]|^<(frozen|embedded)"
    r"|(^|/)third_party/(py|tensorflow)/|(^|/)tensorflow/python/|(^|/)jax/_src/"
)
_NO_ATTRIBUTES: dict[str, str] = {}


class Frame(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def in_library(self) -> bool:
        return _is_a_library(self.file)


@lru_cache(maxsize=4096)
def _is_a_library(file: str) -> bool:
    return _LIBRARY_FILE.search(file) is not None


@dataclass(eq=False, repr=False, slots=True)
class Instruction:
    name: str
    shape: Shape
    opcode: str
    literal: str  # A constant's value or a parameter's number.
    attribute_text: str
    offset: int  # In the text that it was parsed from.
    operands: tuple["Instruction", ...] = ()
    called: tuple["Computation", ...] = ()
    _attributes: dict[str, str] | None = None

    def __repr__(self) -> str:
        return f"<{self.name} = {self.shape} {self.opcode}>"

    @property
    def attributes(self) -> dict[str, str]:
        """Values as written. Parsed on first use, because most are never read."""
        if self._attributes is None:
            text = self.attribute_text
            self._attributes = read_attributes(text)[0] if text else _NO_ATTRIBUTES
        return self._attributes

    @property
    def metadata(self) -> dict[str, str]:
        fields = _METADATA_FIELD.findall(self.attributes.get("metadata", ""))
        return {key: unquote(value) for key, value in fields}

    @property
    def op_name(self) -> str:
        return self.metadata.get("op_name", "") if "op_name" in self.attribute_text else ""

    def numbers(self, attribute: str) -> list[int]:
        return [int(n) for n in re.findall(r"-?\d+", self.attributes.get(attribute, ""))]


@dataclass(eq=False, repr=False, slots=True)
class Computation:
    """Its instructions are in an order where operands come before their users."""

    name: str
    instructions: list[Instruction]
    root: Instruction

    def __repr__(self) -> str:
        return f"<computation {self.name}>"

    @property
    def parameters(self) -> list[Instruction]:
        found = [i for i in self.instructions if i.opcode == "parameter"]
        return sorted(found, key=lambda parameter: int(parameter.literal))

    def users(self) -> dict[Instruction, list[Instruction]]:
        users: dict[Instruction, list[Instruction]] = {i: [] for i in self.instructions}
        for instruction in self.instructions:
            for operand in dict.fromkeys(instruction.operands):
                users[operand].append(instruction)
        return users


@dataclass(eq=False, repr=False)
class Module:
    """Its computations are in an order where callees come before their callers."""

    name: str
    attributes: dict[str, str]
    computations: list[Computation]
    entry: Computation
    # stack_frame_id -> (frame, id of its caller's frame)
    stack_frames: dict[int, tuple[Frame, int]] = field(default_factory=dict)
    missing: tuple[str, ...] = ()  # Computations that it calls and its text lacks.
    notes: tuple[str, ...] = ()  # What else the text left unsaid.

    def __repr__(self) -> str:
        return f"<HLO module {self.name}>"

    def instructions(self) -> Iterator[Instruction]:
        for computation in self.computations:
            yield from computation.instructions

    @property
    def instruction_count(self) -> int:
        return sum(len(computation.instructions) for computation in self.computations)

    @property
    def fusion_count(self) -> int:
        return sum(instruction.opcode == "fusion" for instruction in self.instructions())

    @property
    def is_scheduled(self) -> bool:
        return self.attributes.get("is_scheduled") == "true"

    @property
    def has_elided_constants(self) -> bool:
        return any("..." in i.literal for i in self.instructions())

    def frames(self, instruction: Instruction) -> list[Frame]:
        """The call stack that the instruction's metadata records, innermost first."""
        metadata = instruction.metadata
        frames, seen = [], set()
        at = int(number) if (number := metadata.get("stack_frame_id", "")).isdigit() else 0
        while at in self.stack_frames and at not in seen:
            seen.add(at)
            frame, at = self.stack_frames[at]
            frames.append(frame)
        if not frames and metadata.get("source_file") and metadata.get("source_line", "").isdigit():
            frames.append(Frame(metadata["source_file"], int(metadata["source_line"])))
        return frames

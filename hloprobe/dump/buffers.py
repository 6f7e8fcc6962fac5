"""Reads XLA's buffer assignment: where each value is stored, and for which steps of the schedule."""

import re
from dataclasses import dataclass

from hloprobe.dump.folder import DumpedModule
from hloprobe.hlo.files import read_text

# Old versions have both in the first.
ASSIGNMENT = "buffer-assignment.txt"
FILES = (ASSIGNMENT, "live-range.txt")

_STORAGE = re.compile(
    r"^allocation \d+:(?: 0x\w+,)? size (?P<bytes>\d+)(?P<marks>[^\n]*)"
    r"|^ value: <\d+ (?P<name>[^\s{>]+)(?:\{(?P<index>[\d,]*)\})?[^\n]*?"
    r"\(size=(?P<size>\d+),offset=(?P<offset>\d+)\): (?P<shape>[^\s{]+)",
    re.M,
)
_RANGE = re.compile(r"^ +(\S+?)\{([\d,]*)\}:(\d+)-(\d+)$", re.M)
_STEP = re.compile(r"^ +\d+:(\S+)$", re.M)


@dataclass(frozen=True, slots=True)
class Value:
    instruction: str
    index: tuple[int, ...]  # Within a tuple.
    shape: str
    offset: int
    bytes: int
    live: tuple[int, int] | None  # Its first and last step.


@dataclass(frozen=True)
class Allocation:
    bytes: int
    parameter: int | None
    is_output: bool
    is_temporary: bool
    is_constant: bool
    values: list[Value]


@dataclass(frozen=True)
class Assignment:
    allocations: list[Allocation]
    schedule: list[str]  # Instructions in order, with each loop's body once.


def read_assignment(dumped: DumpedModule) -> Assignment | None:
    """None if the dump has none."""
    text = "\n".join(read_text(path) for path in map(dumped.sibling, FILES) if path)
    ranges = {(name, index): (int(start), int(end)) for name, index, start, end in _RANGE.findall(text)}
    allocations: list[Allocation] = []
    for line in _STORAGE.finditer(text):
        if marks := line["marks"]:
            number = re.search(r", parameter (\d+)", marks)
            allocations.append(
                Allocation(
                    bytes=int(line["bytes"]),
                    parameter=int(number[1]) if number else None,
                    is_output="maybe-live-out" in marks,
                    is_temporary="preallocated-temp" in marks,
                    is_constant=", constant" in marks,
                    values=[],
                )
            )
        elif allocations and line["name"]:
            index = line["index"] or ""
            path, live = tuple(map(int, re.findall(r"\d+", index))), ranges.get((line["name"], index))
            allocations[-1].values.append(
                Value(line["name"], path, line["shape"], int(line["offset"]), int(line["size"]), live)
            )
    return Assignment(allocations, _STEP.findall(text)) if allocations else None

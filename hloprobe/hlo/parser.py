"""HLO text to modules. Opcodes and attributes are not checked against a list, so any version reads."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager

from hloprobe.hlo.computations import Computations
from hloprobe.hlo.cursor import WHOLE, Cursor
from hloprobe.hlo.module import Computation, Frame, Module
from hloprobe.hlo.syntax import LOOSE, SPACE, START, STRING, grammar, read_attributes, unquote

_HEADER = re.compile(rf"{SPACE}HloModule\s++([^\s,]++)", re.S)
_TABLE = re.compile(rf"{SPACE}(FileNames|FunctionNames|FileLocations|StackFrames)(?=\s++\d|\s*\n)", re.S)
_ROW = re.compile(rf"{SPACE}(\d++)\s++({STRING}|\{{[^{{}}]*+\}})", re.S)
_OPENER = re.compile(r"ENTRY\b|%[\w.\-]++\s*+[({]|[,}]")
_LAST_INSTRUCTION = re.compile(r"^[ \t]*+(?:ROOT )?%?[\w.\-]++ = [^\n]*+\s*+\}", re.M)
_BODY = re.compile(rf"{SPACE}(?:ROOT\s++)?%?[\w.\-]++{SPACE}=", re.S)
_SEPARATOR = "// -----"  # Between the modules of one of XLA's tests.


def parse(text: str, origin: str = "<text>") -> list[Module]:
    """Every module in the text, or an error that gives `origin`, the line and the cause. Other text is skipped."""
    cursor, modules = Cursor(text, origin), []
    with paused_gc():
        if not START.search(text) and (first := LOOSE.search(text)):
            return [_loose(cursor, first)]
        while not cursor.ended():
            if module := _module(cursor):
                modules.append(module)
    if not modules:
        cursor.fail(cursor.at, "the text ends before any computation, so it looks truncated", WHOLE)
    return modules


@contextmanager
def paused_gc() -> Iterator[None]:
    """The collector rescans a growing graph again and again, which makes big modules superlinear."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _module(cursor: Cursor) -> Module | None:
    """None for text with no computation before the next header."""
    header, attributes = cursor.take(_HEADER), dict[str, str]()
    if header:
        attributes, cursor.at = read_attributes(cursor.text, cursor.at)
    frames, computations = _stack_frames(cursor), Computations(cursor)
    entry, last, stray, has_signatures = None, None, None, False
    while True:
        before = cursor.at
        if cursor.ended() or _HEADER.match(cursor.text, cursor.at):
            break
        if last and _SEPARATOR in cursor.text[before : cursor.at] and (entry or not header):
            break
        start = grammar().computation.match(cursor.text, cursor.at) or _deep_opener(cursor)
        if start is None or not (start[1] or start[3] or _BODY.match(cursor.text, start.end())):
            stray = _skip(cursor) or stray
            frames = frames or _stack_frames(cursor)
            continue
        if start[2] in computations.by_name or (start[1] and entry):
            if not header and (entry or start[2] == (last and last.name)):
                break  # Another module without a header.
            cursor.fail(start.start(2), f"`{start[2]}` is a second computation of that name or role")
        cursor.at, has_signatures = start.end(), has_signatures or bool(start[3])
        last = computations.read(start[2])
        cursor.at = read_attributes(cursor.text, cursor.at)[1]
        entry = last if start[1] else entry
    ordered = computations.linked()
    if stray and (computations.missing or (last and not entry)):
        cause = "this instruction is in no computation, whose first line is missing or damaged"
        cursor.fail(stray.start(), cause, "Copy that computation whole, or leave it out.")
    layout = attributes.get("entry_computation_layout")
    # Hand-written HLO may leave ENTRY out; XLA's printer never does.
    if entry is None and layout and (last is None or has_signatures or not _fits(last, layout)):
        cursor.fail(cursor.at, "the module has no ENTRY computation, so it looks truncated", WHOLE)
    if last is None:
        return None
    notes = _gaps(computations)
    if entry is None:
        called = {callee for c in ordered for i in c.instructions for callee in i.called}
        *others, entry = [c for c in computations.by_name.values() if c not in called]
        if others:
            notes.append(f"it has no ENTRY, so `{entry.name}` is read as that, and not `{others[-1].name}`")
    if stray:
        notes.append(f"`{stray[0].split(' = ')[0].strip()}` is in no computation, and was left out")
    name = header[1] if header else entry.name
    return Module(name, attributes, ordered, entry, frames, tuple(computations.missing), tuple(notes))


def _deep_opener(cursor: Cursor) -> re.Match[str] | None:
    """Deep patterns are slow to compile, so a line of prose should not need them."""
    line = cursor.text[cursor.at : cursor.text.find("\n", cursor.at)]
    return grammar(deep=True).computation.match(cursor.text, cursor.at) if "((" in line or "->" in line else None


def _skip(cursor: Cursor) -> re.Match[str] | None:
    """Moves to the next HLO. Returns the end of a computation, if the text between holds one."""
    if _OPENER.match(cursor.text, cursor.at):
        cursor.fail_here("a computation, as `ENTRY main {`")
    following = START.search(cursor.text, cursor.at + 1)
    start, cursor.at = cursor.text.rfind("\n", 0, cursor.at) + 1, following.start() if following else len(cursor.text)
    return _LAST_INSTRUCTION.search(cursor.text, start, cursor.at)


def _loose(cursor: Cursor, first: re.Match[str]) -> Module:
    """Instructions with no computation around them. One alone may lack even its name, as in a profile."""
    cursor.at = first.start()
    if not first[1]:
        cursor.text = f"{cursor.text[: cursor.at]}root = {cursor.text[cursor.at :]}"
    computations = Computations(cursor)
    entry = computations.read("fragment", is_loose=True)
    if following := LOOSE.search(cursor.text, cursor.at):
        cursor.fail(following.start(), "other text stands between these instructions", "Remove it.")
    ordered = computations.linked()
    notes = "these instructions have no computation around them, so what they use is read as their parameters"
    return Module("fragment", {}, ordered, entry, {}, tuple(computations.missing), (notes, *_gaps(computations)))


def _gaps(computations: Computations) -> list[str]:
    notes = []
    if missing := computations.missing:
        lacks = "1 computation is" if len(missing) == 1 else f"{len(missing)} computations are"
        names = ", ".join(f"`{name}`" for name in missing[:3]) + (", ..." if len(missing) > 3 else "")
        notes.append(f"{lacks} missing ({names}), and counted as one unknown op each")
    if computations.has_unknown_shapes:
        notes.append("some shapes are not written, so those values count as no bytes and no work")
    return notes


def _fits(computation: Computation, layout: str) -> bool:
    shapes = "".join(i.shape.logical for i in (*computation.parameters, computation.root))
    return re.findall(r"\w+\[.*?\]", shapes) == re.findall(r"\w+\[.*?\]", layout.replace(" ", ""))


def _stack_frames(cursor: Cursor) -> dict[int, tuple[Frame, int]]:
    tables: dict[str, dict[int, str]] = {}
    while title := cursor.take(_TABLE):
        rows = tables.setdefault(title[1], {})
        while row := cursor.take(_ROW):
            rows[int(row[1])] = row[2]

    def number(row: str, key: str) -> int:
        found = re.search(rf"\b{key}\s*[=:]\s*(\d+)", row)
        return int(found[1]) if found else 0

    stack = tables.get("StackFrames", {})
    # Some versions print every parent one too high, so that the first frame is its own parent.
    shift = number(stack.get(1, ""), "parent_frame_id") == 1
    frames = {}
    for index, row_text in stack.items():
        location = tables.get("FileLocations", {}).get(number(row_text, "file_location_id"), "")
        file = tables.get("FileNames", {}).get(number(location, "file_name_id"))
        if file:
            frame = Frame(unquote(file), number(location, "line"))
            frames[index] = frame, number(row_text, "parent_frame_id") - shift
    return frames

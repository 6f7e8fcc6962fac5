"""Reads a list of supported ops: one a line, a table or JSON. It is a gate, so what is not understood is an error."""

import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hloprobe.commands.lint import allow_words as words
from hloprobe.commands.lint.allow_words import Unclear
from hloprobe.errors import HloprobeError
from hloprobe.hlo import ops
from hloprobe.hlo.files import read_text
from hloprobe.wording import count, some

# Op -> its allowed types; empty allows any.
AllowList = dict[str, set[str]]

_FORM = "Write one op a line, with optional types after it: `add`, or `dot, f32, bf16`."
_COMMENT = re.compile(r"(?:#|(?<!:)//).*")
_MAX_TITLE_LINES = 20


@dataclass(frozen=True)
class _Entry:
    op: str
    types: frozenset[str] = frozenset()
    mark: str | None = None  # What says whether it is supported, if anything does.

    @property
    def is_allowed(self) -> bool:
        return self.mark is None or words.says_yes(self.mark)


def read_allow_list(path: Path) -> tuple[AllowList, str]:
    """The list, and a sentence on how it was read."""
    text = read_text(path)
    if "\0" in text[:4000] or text.startswith("PK\x03"):
        raise HloprobeError(f"{path} is binary; save a spreadsheet as CSV. {_FORM}")
    try:
        bare = re.sub(r"(?m)^[ \t]*(#|//|```).*", "", text)
        entries = list(_from_json(json.loads(bare)) if re.match(r"\s*[\[{]", bare) else _from_lines(bare))
        allowed = _allowed(entries)
    except Unclear as error:
        raise HloprobeError(f"{path}: {error} {_FORM}") from None
    except (ValueError, RecursionError, csv.Error) as error:
        raise HloprobeError(f"{path} is not a list of ops ({error}). {_FORM}") from None
    refused = sorted({entry.op for entry in entries} - set(allowed))
    said = f"{path} was read as {count(len(allowed), 'op')} allowed and {len(refused)} not"
    said += f" ({some(refused, 6)})." if refused else "."
    if unknown := sorted(set(allowed) - ops.KNOWN):
        said += f" These are no HLO ops that we know: {some(unknown, 6)}."
    return allowed, said


def _allowed(entries: list[_Entry]) -> AllowList:
    words.check_marks({entry.mark for entry in entries if entry.mark})
    allowed: AllowList = {}
    for entry in entries:
        if entry.is_allowed:
            earlier = allowed.get(entry.op, set(entry.types))
            allowed[entry.op] = earlier | entry.types if earlier and entry.types else set()
    for entry in entries:
        if not entry.is_allowed and entry.op in allowed:
            types = allowed[entry.op]
            if not (types and entry.types) or types & entry.types:
                raise Unclear(f"`{entry.op}` is listed both as supported and as not. Keep one, or give each its types.")
    if not allowed:
        raise Unclear("it allows no ops. List those that the target supports.")
    return allowed


def _from_lines(text: str) -> Iterator[_Entry]:
    lines = [line for line in text.splitlines() if not re.match(r'\s*$|"?sep=', line, re.I)]
    tables = [_table(lines, delimiter) for delimiter in ",;\t|"]
    above, titles, rows = max(tables, key=lambda table: len(table[1]))
    for row in above:
        words.check_title(" ".join(row))
    if sum(map(bool, titles)) < 2:
        yield from _untitled(rows if titles else tables[0][2], has_title=bool(titles))
        return
    for row in rows:
        if list(map(words.plain, row))[: len(titles)] != titles:
            cells = [*row, *[""] * (len(titles) - len(row))]
            yield from _record(list(zip([*titles, *["types"] * len(row)], cells, strict=False)))


def _table(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[str], list[list[str]]]:
    """The rows above the header, the header if there is one, and the rows below."""
    cells = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [row for row in map(_uncommented, cells) if re.search(r"\w", "".join(row))]
    for at, row in enumerate(rows[:_MAX_TITLE_LINES]):
        if any(words.OP_TITLE.fullmatch(words.plain(cell)) for cell in row):
            return rows[:at], list(map(words.plain, row)), rows[at + 1 :]
    return [], [], rows


def _uncommented(row: list[str]) -> list[str]:
    kept = []
    for cell in row:
        kept.append(_COMMENT.sub("", cell).strip())
        if _COMMENT.search(cell) and "\n" not in cell:
            break
    return kept


def _untitled(rows: list[list[str]], has_title: bool) -> Iterator[_Entry]:
    entries: list[_Entry] = []
    for row in rows:
        written = " ".join(row).strip()
        if not (entries or has_title) and words.is_prose(written):
            words.check_title(written)
        else:
            entries += _line(row)
    marked = [entry for entry in entries if entry.mark]
    if marked and (bare := next((entry for entry in entries if not entry.mark), None)):
        raise Unclear(f"`{marked[0].op}` has `{marked[0].mark}` after it and `{bare.op}` has nothing. Mark every op.")
    yield from entries


def _line(row: list[str]) -> list[_Entry]:
    """`add f32`, `add: f32, bf16`, `add, multiply` and `sine, no` are all meant as they read."""
    names, types, mark = list[str](), set[str](), None
    for cell in re.split(r"[;|\t]", re.sub(r"^[-*•] +", "", "\t".join(row))):
        own = [word for word in re.split(r"[\s()\[\]]+|:(?!:)(?<!::)", cell) if word]
        types.update(filter(None, map(words.type_name, own)))
        rest = " ".join(word for word in own if not words.type_name(word))
        if names and words.is_mark(rest) and words.op_name(rest) not in ops.KNOWN:
            mark = rest
        elif rest:
            names.append(words.checked_op(rest, may_be_unknown=not names and not cell.endswith(":")))
    if not names:
        raise Unclear(f"`{' '.join(row)[:60]}` names no op.")
    return [_Entry(name, frozenset(types), mark) for name in names]


def _record(fields: list[tuple[str, Any]]) -> Iterator[_Entry]:
    """A row of a table, or an object of JSON."""
    names, types, marks, notes = list[str](), set[str](), list[str](), list[str]()
    for title, value in fields:
        text = " ".join(map(str, value)) if isinstance(value, list) else str(value)
        if words.OP_TITLE.fullmatch(title):
            names += [text] if text else []
        elif words.TYPE_TITLE.fullmatch(title):
            types |= words.types_in(text)
        elif words.MARK_TITLE.fullmatch(title):
            marks.append(text)
        elif words.NOTE_TITLE.fullmatch(title):
            notes.append(text)
        elif title or not re.fullmatch(r"\d*", text):
            raise Unclear(
                f"we cannot tell whether `{title or text[:40]}` limits what is supported."
                " Name that column or key `op`, `types`, `supported` or `notes`, or remove it."
            )
    if len(names) != 1:
        shown = ", ".join(str(value) for _, value in fields if value)[:60]
        raise Unclear(f"`{shown}` names no op, or has two columns for it.")
    for note in () if marks else notes:
        words.check_note(note, names[0])
    mark = min(marks, key=words.says_yes, default=None)
    for entry in _line(names[0].split(",")):
        yield _Entry(entry.op, entry.types | types, entry.mark if mark is None else mark)


def _from_json(value: Any) -> Iterator[_Entry]:
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, str | dict):
                raise Unclear(f"`{json.dumps(item)[:40]}` is not the name of an op.")
            yield from _line([item]) if isinstance(item, str) else _record(_fields(item))
        return
    fields = _fields(value)
    lists = {key for key, own in fields if isinstance(own, list | dict) and words.LIST_KEY.fullmatch(key)}
    for (key, own), written in zip(fields, value, strict=True):
        if key in lists:
            is_denial = words.NEGATIVE.search(key)
            yield from (_Entry(e.op, e.types, "no") if is_denial else e for e in _from_json(own))
        elif not lists:
            is_mark = not isinstance(own, list) and words.is_mark(str(own))
            described = _fields(own) if isinstance(own, dict) else [("supported" if is_mark else "types", own)]
            yield from _record([("op", written), *described])
        elif not (words.NOTE_TITLE.fullmatch(key) or key == "name"):
            raise Unclear(f"we cannot tell whether the key `{written[:40]}` limits what is supported. Remove it.")


def _fields(value: dict[str, Any]) -> list[tuple[str, Any]]:
    return [(words.plain(key), own) for key, own in value.items()]

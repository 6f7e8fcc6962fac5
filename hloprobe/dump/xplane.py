"""Reads a profiler's .xplane.pb. The field numbers are those of tsl/profiler/protobuf/xplane.proto.

The schema's generated code ships only inside TensorFlow and XProf, and is five messages long.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple


class RawEvent(NamedTuple):
    plane: str
    line: str
    name: str
    start: float  # Seconds.
    end: float
    stats: dict[str, Any]


def events(data: bytes) -> Iterator[RawEvent]:
    """Raises ValueError, IndexError or TypeError on anything else than a whole XSpace."""
    for number, plane in protobuf_fields(data):
        if number == 1:
            yield from _plane(list(protobuf_fields(plane)))


def _plane(fields: list[tuple[int, Any]]) -> Iterator[RawEvent]:
    name = _text(dict(fields).get(2, b""))
    stat_names = {key: _text(dict(protobuf_fields(value)).get(2, b"")) for key, value in _entries(fields, 5)}

    def stat(message: bytes) -> tuple[str, Any]:
        parts = dict(protobuf_fields(message))
        value = (
            stat_names.get(parts[7]) if 7 in parts else _text(parts[5]) if 5 in parts else parts.get(3, parts.get(4))
        )
        return stat_names.get(parts.get(1, 0), ""), value

    kinds = {}
    for key, value in _entries(fields, 4):
        described = list(protobuf_fields(value))
        stats = dict(stat(part) for number, part in described if number == 5)
        stats["display_name"] = _text(dict(described).get(4, b""))
        kinds[key] = _text(dict(described).get(2, b"")), stats
    known: dict[bytes, tuple[str, Any]] = {}
    lines = [list(protobuf_fields(line)) for number, line in fields if number == 3]
    # Times since the epoch would leave a float no digits for microseconds.
    epoch = min((dict(line).get(3, 0) for line in lines), default=0)
    for line in lines:
        line_name, zero = _text(dict(line).get(2, b"")), (dict(line).get(3, 0) - epoch) / 1e9
        for event in (value for number, value in line if number == 4):
            own, scalars = {}, {}
            for number, part in protobuf_fields(event):
                if number == 4:
                    key_name, stat_value = known.get(part) or known.setdefault(part, stat(part))
                    own[key_name] = stat_value
                else:
                    scalars[number] = part
            event_name, shared = kinds.get(scalars.get(1, 0), ("", {}))
            start = zero + scalars.get(2, 0) / 1e12
            yield RawEvent(name, line_name, event_name, start, start + scalars.get(3, 0) / 1e12, shared | own)


def _entries(fields: list[tuple[int, Any]], wanted: int) -> Iterator[tuple[int, bytes]]:
    for number, entry in fields:
        if number == wanted:
            parts = dict(protobuf_fields(entry))
            yield parts.get(1, 0), parts.get(2, b"")


def protobuf_fields(data: bytes) -> Iterator[tuple[int, Any]]:
    at, end = 0, len(data)
    while at < end:
        key, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
        wire = key & 7
        if wire == 0 or wire == 2:
            value, at = (data[at], at + 1) if data[at] < 128 else _varint(data, at)
        elif wire == 1 or wire == 5:
            value = 8 if wire == 1 else 4
        else:
            raise ValueError("not a protobuf")
        if wire == 0:
            yield key >> 3, value
        elif at + value > end:
            raise ValueError("truncated")
        else:
            yield key >> 3, data[at : at + value]
            at += value


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return value, at
    raise ValueError("not a protobuf")


def _text(data: bytes) -> str:
    return str(data, errors="replace")

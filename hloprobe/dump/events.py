"""Picks the kernels out of a trace's events. Each platform records them in its own way."""

import bisect
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hloprobe.dump.xplane import RawEvent

_OPS, _MODULES = "XLA Ops", "XLA Modules"
_COLLECTIVE = re.compile(r"(ragged.)?all.(reduce|gather|to.all)|reduce.scatter|collective.|psum|ppermute")


class Event(NamedTuple):
    module: str
    program: str
    op: str
    device: str
    start: float
    end: float

    @property
    def is_hidden(self) -> bool:
        """Whether it ran in a CUDA graph, whose kernels all have the graph's name."""
        return self.op.startswith("command_buffer")

    @property
    def on_host(self) -> bool:
        return not self.device.startswith("/device:")


def kernel_events(raw: list[RawEvent]) -> list[Event]:
    """Where there are devices, the host's events only launch their kernels."""
    on_devices = [event for event in raw if event.plane.startswith("/device:")]
    # On a GPU the line "XLA Ops" is derived from the streams, and repeats them. On a TPU it is all there is.
    in_streams = [e for e in on_devices if _is_stream(e) and (_op(e) or e.stats.get("hlo_module"))]
    if in_streams:
        return [_event(event, event.plane, event.end) for event in in_streams]
    return _of_op_lines(on_devices) or _of_host(raw)


def unnamed_device_work(raw: list[RawEvent]) -> list[Event]:
    """Copies and library kernels that name no op. Uploads are left out: they restore donated arguments."""
    unnamed = (e for e in raw if e.plane.startswith("/device:") and e.line.startswith("Stream") and not _op(e))
    return [_event(event, event.plane, event.end) for event in unnamed if not re.match("Memcpy ?H(2|to)D", event.name)]


def busy_seconds(events: list[Event]) -> float:
    busy: dict[str, float] = defaultdict(float)
    until: dict[str, float] = defaultdict(lambda: -math.inf)
    for event in sorted(events, key=lambda event: event.start):
        busy[event.device] += max(event.end - max(event.start, until[event.device]), 0)
        until[event.device] = max(until[event.device], event.end)
    # A device that is early waits inside a collective, so there the one that is least busy shows the call's time.
    waits = any(_COLLECTIVE.match(event.op) for event in events if not event.on_host)
    return (min if waits else max)(busy.values(), default=0.0)


def _is_stream(event: RawEvent) -> bool:
    """A TPU's "Async XLA Ops" overlap its ops, whose `-done` halves hold the time that it waits for them."""
    return "XLA " not in event.line


def _of_op_lines(on_devices: list[RawEvent]) -> list[Event]:
    """An op's module is named on another line, as `jit_f(PROGRAM_ID)`."""
    spans = defaultdict(list)
    for raw in on_devices:
        if raw.line == _MODULES and (named := re.fullmatch(r"(.*)\((-?\d+)\)", raw.name)):
            spans[raw.plane].append((raw.start, named[1], named[2]))
    for starts in spans.values():
        starts.sort()
    found = []
    for raw in (event for event in on_devices if event.line == _OPS):
        name = _op(raw) or str(raw.stats.get("display_name") or raw.name.lstrip("%").partition(" ")[0])
        event = _event(raw, raw.plane, raw.end)._replace(op=name)
        # By time, since a JSON trace drops the id. Its middle, since the two lines' edges can differ by a rounding.
        at = bisect.bisect_right(spans[raw.plane], (raw.start + raw.end) / 2, key=lambda span: span[0])
        if at and not event.module:
            event = event._replace(module=spans[raw.plane][at - 1][1], program=spans[raw.plane][at - 1][2])
        found.append(event)
    return found


def _of_host(raw: list[RawEvent]) -> list[Event]:
    # A threaded CPU kernel returns at once, and another event marks its end.
    ends = {e.stats["_c"]: e.end for e in raw if e.name.startswith("end: ") and "_c" in e.stats}
    unlinked = defaultdict(list)  # A JSON trace drops the links, leaving only name and order.
    for event in sorted(raw, key=lambda e: -e.start) if not ends else ():
        if event.name.startswith("end: "):
            unlinked[event.name[5:]].append(event)
    found = []
    for event in sorted((e for e in raw if _op(e)), key=lambda e: e.start):
        end = ends.get(event.stats.get("_p"), event.end)
        pending = unlinked.get(event.name, [])
        while pending and pending[-1].end < event.start:
            pending.pop()
        if pending:
            end = pending.pop().end
        found.append(_event(event, f"cpu:{event.stats.get('device_ordinal') or 0}", max(end, event.end)))
    return found


def _op(event: RawEvent) -> str:
    return str(event.stats.get("hlo_op") or "")


def _event(raw: RawEvent, device: str, end: float) -> Event:
    module, program = (str(raw.stats.get(key) or "") for key in ("hlo_module", "program_id"))
    return Event(module, program, _op(raw) or raw.name, device, raw.start, end)


def chrome_events(text: str) -> Iterator[RawEvent]:
    trace = json.loads(text)
    rows = trace["traceEvents"] if isinstance(trace, dict) else trace
    planes = {r["pid"]: r["args"]["name"] for r in rows if r.get("name") == "process_name"}
    lines = {(r["pid"], r["tid"]): r["args"]["name"] for r in rows if r.get("name") == "thread_name"}
    for row in rows:
        if row.get("ph") == "X":
            start, plane = row["ts"] / 1e6, planes.get(row["pid"], "")
            plane = plane[max(plane.find("/device:"), 0) :]
            line = lines.get((row["pid"], row.get("tid")), "")
            yield RawEvent(plane, line, row["name"], start, start + row.get("dur", 0) / 1e6, row.get("args", {}))


def chrome_trace(raw: Iterable[RawEvent]) -> dict[str, Any]:
    """The other way: what Perfetto opens."""
    planes: dict[str, int] = {}
    lines: dict[tuple[int, str], int] = {}
    rows = []
    for event in raw:
        pid = planes.setdefault(event.plane, len(planes) + 1)
        tid = lines.setdefault((pid, event.line), len(lines) + 1)
        times = {"ts": event.start * 1e6, "dur": (event.end - event.start) * 1e6}
        stats = {key: str(value) for key, value in event.stats.items() if value not in (None, "")}
        rows.append({"ph": "X", "pid": pid, "tid": tid, "name": event.name, **times, "args": stats})
    rows += ({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": name}} for name, pid in planes.items())
    rows += (
        {"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": name}}
        for (pid, name), tid in lines.items()
    )
    return {"traceEvents": rows}

"""Time per kernel, from a profiler's trace."""

import bisect
import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from hloprobe.dump import xplane
from hloprobe.dump.events import Event, busy_seconds, chrome_events, kernel_events, unnamed_device_work
from hloprobe.errors import HloprobeError
from hloprobe.hlo.files import read_bytes, read_text
from hloprobe.hlo.kernels import kernels, steers
from hloprobe.hlo.module import Module

_CONTROL_FLOW_NAME = re.compile(r"(while|call|conditional|cond)([._]|$)")


@dataclass(frozen=True)
class KernelTimes:
    """Seconds in one call of a module on one device. Kernels that overlap share the time equally."""

    module: str
    device: str
    calls: int
    kernels: dict[str, float]
    unmatched: float  # Spent in ops that are not kernels of the module given.
    runs: dict[str, float]  # How often each op ran in one call.
    hidden: float  # The part of `unmatched` that is in command buffers.

    @property
    def total(self) -> float:
        return sum(self.kernels.values())


def is_trace(path: Path) -> bool:
    return path.name.endswith((".xplane.pb", "trace.json", "trace.json.gz")) or (path / "plugins" / "profile").is_dir()


@dataclass(frozen=True)
class Trace:
    events: list[Event]  # Of kernels.
    busy_seconds: float  # How long the busiest device ran any kernel or copy, with overlap counted once.


def read_events(path: Path) -> list[Event]:
    return read_trace(path).events


def read_trace(path: Path) -> Trace:
    """From a trace, or from the newest one under a profiler's log folder."""
    if path.is_dir():
        traces = sorted(path.rglob("*.xplane.pb")) or sorted(path.rglob("*trace.json*"))
        if not traces:
            raise HloprobeError(
                f"{path} holds no .xplane.pb or trace.json.gz. Record one with jax.profiler.trace(DIR)."
            )
        path = traces[-1]
    data = read_bytes(path)
    try:
        is_json = re.match(rb"[\xef\xbb\xbf\xff\xfe\0\s]*[\[{][\0\s]*[\"{\]}]", data)
        raw = list(chrome_events(read_text(path)) if is_json else xplane.events(data))
        events = kernel_events(raw)
        return Trace(events, busy_seconds(events + unnamed_device_work(raw)))
    except (ValueError, IndexError, TypeError, KeyError, AttributeError, RecursionError):
        raise HloprobeError(
            f"{path} is truncated, or is not a profile. Give the .xplane.pb or trace.json.gz that the profiler wrote."
        ) from None


def kernel_times(events: list[Event], module: Module, calls: int | None = None) -> list[KernelTimes]:
    """One entry a device, for the program in the trace that has this module's name and most of its kernels."""
    found = kernels(module)
    names = {kernel.name for kernel in found}

    def likeness(own: list[Event]) -> float:
        traced = {event.op for event in own}
        return len(names & traced) / len(names | traced)

    # TensorFlow numbers a module anew in each process, so one of another name may still be this one.
    programs = list(_programs(events).values())
    named = [own for own in programs if own[0].module in (module.name, "")]
    renamed = [own for own in programs if _plain(own[0].module) == _plain(module.name) and likeness(own) > 0.5]
    if not named and not renamed:
        return []
    best = max(named + renamed, key=likeness)
    steering = {instruction.name for instruction in module.instructions() if steers(instruction)}
    once = {kernel.name for kernel in found if kernel.computation is module.entry}
    # XLA may run a small loop's steps one by one after all. Its own event then covers only some of them.
    loop_of = {step.name: kernel.name for kernel in found for step in kernel.steps if step is not kernel}
    opened = {loop_of[event.op] for event in best if event.op in loop_of}
    # A GPU's dynamic-slice fusion runs the op inside it, under that op's name.
    loop_of |= {op.name: k.name for k in found if k.kind == "custom fusion" for op in k.ops if op.name not in names}
    ended = (e._replace(end=e.start) if e.op in opened else e for e in _ended_by_readers(best, module))
    times = _by_device([event for event in ended if event.op not in steering], names | set(loop_of), once, calls)
    for own in times:
        for step in [name for name in own.kernels if name in loop_of]:
            own.kernels[loop_of[step]] = own.kernels.get(loop_of[step], 0.0) + own.kernels.pop(step)
    return times


def all_kernel_times(events: list[Event]) -> list[KernelTimes]:
    """For a trace that comes without its HLO."""
    kept = [event for event in events if not _CONTROL_FLOW_NAME.match(event.op)]
    return [times for own in _programs(kept).values() for times in _by_device(own, {e.op for e in own}, set(), None)]


def _ended_by_readers(events: list[Event], module: Module) -> list[Event]:
    """A kernel has ended when one that reads its result starts.

    On CPU, the thread that finishes a threaded kernel may run those readers before it marks the end.
    """
    starts = defaultdict(list)
    for event in sorted(events, key=lambda event: event.start):
        starts[event.device, event.op].append(event.start)
    traced, readers = {event.op for event in events}, defaultdict(set)
    for instruction in module.instructions():
        sources = list(instruction.operands) if instruction.name in traced else []
        for source in sources:
            if source.opcode in ("bitcast", "tuple", "get-tuple-element"):
                sources += source.operands
            else:
                readers[source.name].add(instruction.name)

    def end(event: Event) -> float:
        lists = (starts[event.device, reader] for reader in readers[event.op])
        following = (times[at] for times in lists if (at := bisect.bisect_right(times, event.start)) < len(times))
        return min(event.end, min(following, default=event.end))

    return [event._replace(end=end(event)) if event.on_host else event for event in events]


def _plain(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _programs(events: list[Event]) -> dict[tuple[str, str], list[Event]]:
    programs = defaultdict(list)
    for event in events:
        programs[event.module, event.program].append(event)
    return programs


def _by_device(events: list[Event], names: set[str], once: set[str], calls: int | None) -> list[KernelTimes]:
    found = []
    for device in sorted({event.device for event in events}):
        own = sorted((event for event in events if event.device == device), key=lambda event: event.start)
        counts = Counter(event.op for event in own)
        count = calls or _calls([n for op, n in counts.items() if op in once] or list(counts.values()))
        shares = defaultdict(list)
        for event, share in zip(own, _shares(own), strict=True):
            shares[event.op].append(share)
        times = {op: _per_call(values, count) for op, values in shares.items()}
        known = {op: seconds for op, seconds in times.items() if op in names}
        unmatched = sum(seconds for op, seconds in times.items() if op not in names)
        hidden = sum(times[op] for op in {event.op for event in own if event.is_hidden} - names)
        found.append(
            KernelTimes(
                own[0].module, device, count, known, unmatched, {op: n / count for op, n in counts.items()}, hidden
            )
        )
    return found


def _calls(counts: list[int]) -> int:
    """An op may launch several kernels, and a trace may lose an event."""
    usual = statistics.mode(sorted(counts))
    return min(counts) if usual % min(counts) == 0 else usual


def _shares(events: list[Event]) -> list[float]:
    edges = sorted([(e.start, 1, n) for n, e in enumerate(events)] + [(e.end, 2, n) for n, e in enumerate(events)])
    shares = [0.0] * len(events)
    active, clock, last = 0, 0.0, 0.0  # The clock runs at 1/active of real time.
    for time, edge, number in edges:
        clock += (time - last) / active if active else 0.0
        last = time
        active += 1 if edge == 1 else -1
        shares[number] = clock if edge == 1 else clock - shares[number]
    return shares


def _per_call(values: list[float], calls: int) -> float:
    size, uneven = divmod(len(values), calls)
    if uneven:
        return sum(values) / calls
    return statistics.median(sum(values[at : at + size]) for at in range(0, len(values), size))

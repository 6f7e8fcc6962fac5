"""Memory over the steps of a call, stacked by the lines that hold it."""

import bisect
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass

from hloprobe.program.memory import Memory, Role

MAX_LINES, MAX_POINTS = 7, 400


@dataclass(frozen=True)
class Band:
    name: str  # A place, or else what kind of memory it is.
    at_peak: int
    path: str  # Its outline, in a box that is 100 wide and 100 high.


@dataclass(frozen=True)
class MemoryPlot:
    bands: list[Band]  # From the bottom up.
    peak_percent: float  # How far through the call the peak comes.


def memory_plot(memory: Memory) -> MemoryPlot | None:
    """Returns None where nothing changes over the call. The top of the plot is all that the call reserves."""
    live = memory.live_bytes
    if len(set(live)) < 2:
        return None
    stride, peak = math.ceil(len(live) / MAX_POINTS), live.index(max(live))
    # The fullest step of each stretch, so that the peak is among them.
    steps = [max(range(at, min(at + stride, len(live))), key=live.__getitem__) for at in range(0, len(live), stride)]
    at_peak, changes = steps.index(peak), defaultdict[str, list[int]](lambda: [0] * (len(steps) + 1))
    for first, buffer in memory.temporaries():
        changes[buffer.origin.place][bisect.bisect_left(steps, first)] += buffer.bytes
        changes[buffer.origin.place][bisect.bisect_right(steps, buffer.last_step or 0)] -= buffer.bytes
    for buffer in (buffer for buffer in memory.buffers if buffer.role is Role.OUTPUT):
        changes[buffer.origin.place][0] += buffer.bytes
    by_line = {place: list(itertools.accumulate(own[:-1])) for place, own in changes.items() if place}
    largest = sorted(by_line, key=lambda place: -(by_line[place][at_peak] + max(by_line[place])))[:MAX_LINES]
    held = {"arguments": [memory.bytes_by_role[Role.ARGUMENT]] * len(steps)}
    held |= {place: by_line[place] for place in sorted(largest, key=lambda place: -by_line[place][at_peak])}
    held["the rest"] = [live[step] - sum(own[at] for own in held.values()) for at, step in enumerate(steps)]
    bands, floor = [], [0] * len(steps)
    for name, amounts in held.items():
        top = [below + amount for below, amount in zip(floor, amounts, strict=True)]
        if any(amounts):
            bands.append(Band(name, amounts[at_peak], _outline(floor, top, memory.peak_bytes)))
        floor = top
    return MemoryPlot(bands, round(100 * (at_peak + 0.5) / len(steps), 2))


def _outline(floor: list[int], top: list[int], whole: int) -> str:
    def edge(levels: list[int], direction: int) -> str:
        runs = itertools.groupby(round(100 - 100 * level / whole, 1) for level in levels[::direction])
        return "".join(f"V{y}h{direction * 100 * len(list(run)) / len(levels):.3f}" for y, run in runs)

    return f"M0 {100 - 100 * floor[0] / whole:.1f}{edge(top, 1)}{edge(floor, -1)}z"

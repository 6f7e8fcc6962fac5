"""Which clock a setting is judged by. The device's is the quieter, but its user waits by the wall's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from hloprobe.verdicts.statistics import Judgement, Verdict, judge, look


class Clock(StrEnum):
    WALL = "wall"
    DEVICE = "device"


@dataclass(frozen=True)
class Reading:
    clock: Clock
    timing: Judgement
    remark: str = ""  # Why it is not by the device's clock, where there is one.


def read_clocks(
    device: Sequence[float],
    wall: Sequence[float],
    min_effect: float,
    is_launch_bound: bool,
    rule: Callable[[Sequence[float], float], Judgement] = judge,
) -> Reading:
    """From each clock's log ratios. With none from the device, it is the wall's verdict."""
    by_wall = rule(wall, min_effect)
    if not device:
        return Reading(Clock.WALL, by_wall)
    by_device, edge = rule(device, min_effect), 1 + min_effect
    moved = (Verdict.FASTER, Verdict.SLOWER)
    if by_device.verdict in moved and by_wall.verdict in moved and by_device.verdict is not by_wall.verdict:
        remark = f"The clocks disagree: it is {by_device.verdict} on the device, and {by_wall.verdict} by the wall."
        return Reading(Clock.WALL, replace(by_wall, verdict=Verdict.INCONCLUSIVE, open=False), remark)
    if by_device.verdict is Verdict.FASTER:
        return _checked_win(by_device, look(wall, min_effect), edge, is_launch_bound)
    if by_device.verdict is Verdict.SLOWER or by_device.open:
        return Reading(Clock.DEVICE, by_device)
    if by_wall.verdict in moved:
        remark = "Only the wall time moved, as it does with launches or command buffers, so it is judged by the wall."
        return Reading(Clock.WALL, by_wall, remark)
    if by_wall.open and (by_wall.nominated or (by_wall.speedup or 1) > edge):
        return Reading(Clock.WALL, by_wall, "The device's time is the same, but the wall time may have fallen.")
    return Reading(Clock.DEVICE, by_device)


def _checked_win(by_device: Judgement, by_wall: Judgement, edge: float, is_launch_bound: bool) -> Reading:
    """A call that waits for launches cannot show a gain in its kernels, so there only a loss contradicts one."""
    if by_wall.interval and by_wall.interval[1] < (1.0 if is_launch_bound else edge):
        remark = "It is faster on the device, but the wall time rules that gain out, so it is judged by the wall."
        return Reading(Clock.WALL, replace(by_wall, open=False), remark)
    if (by_wall.speedup or 1) < 1 / edge:
        remark = "It is faster on the device, but may be slower by the wall."
        return Reading(Clock.WALL, replace(by_wall, verdict=Verdict.INCONCLUSIVE, nominated=True), remark)
    return Reading(Clock.DEVICE, by_device)

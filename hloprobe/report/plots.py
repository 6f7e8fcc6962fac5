"""Plots, for notebooks and for the report. Colours are from Okabe and Ito's palette for colour-blind readers."""

import io
import itertools
import math
import re

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator

from hloprobe.analysis.wording import duration, size, some
from hloprobe.report.rows import Row
from hloprobe.report.text import clipped, harmless
from hloprobe.run.records import BASELINE

INK, MUTED, GRID, GOOD, BAD, OTHER = "#1f2329", "#6b7280", "#d9dce1", "#0072b2", "#d55e00", "#cc79a7"
_THEME = {INK: "ink", MUTED: "muted", GRID: "line", GOOD: "good", BAD: "bad", OTHER: "other"}
_MARKS = {"faster": (GOOD, ">"), "slower": (BAD, "<"), "differs": (OTHER, "X")}
MAX_BARS, MAX_POINTS = 10, 600


def speedups(settings: list[Row], samples: dict[str, list[float]], min_effect: float) -> Figure:
    """Each setting's speed-up and interval, over the ratio of each of its rounds."""
    timed = [row for row in settings if row["speedup"]]
    figure, axes = _figure([row["name"] for row in timed])
    axes.axvspan(1 / (1 + min_effect), 1 + min_effect, color=GRID, linewidth=0)
    for y, row in enumerate(timed):
        colour, marker = _MARKS.get(row["verdict"], (INK, "o"))
        own = samples.get(row["name"], [])
        axes.plot(own, [y + 0.3] * len(own), "|", color=MUTED, markersize=5)
        axes.plot(row["interval"] or [], [y, y] if row["interval"] else [], color=colour, linewidth=2)
        axes.plot([row["speedup"]], [y], marker, color=colour, markersize=6)
    values = [1.0, *(value for row in timed for value in (row["speedup"], *samples.get(row["name"], [])))]
    # An interval from three rounds can be enormous, and would squash the rest.
    ends = [min(max(end, min(values) / 5), max(values) * 5) for row in timed for end in row["interval"] or ()]
    low, high = min(values + ends) / 1.15, max(values + ends) * 1.15
    steps = (
        (1, 1.2, 1.5, 2, 3, 5, 7, 8)
        if high / low < 4
        else (1, 1.5, 2, 3, 5, 7)
        if high / low < 15
        else (1, 2, 5)
        if high / low < 100
        else (1,)
    )
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    ticks = (
        step * 10.0**power
        for power in range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
        for step in steps
    )
    axes.xaxis.set_major_locator(FixedLocator([tick for tick in ticks if low <= tick <= high]))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    axes.set_xlabel("speed-up over the baseline", color=INK)
    return figure


def waterfall(start: tuple[str, float], changes: list[Row], end: tuple[str, float]) -> Figure:
    """From one time to the other: a bar a change, and one for what the changes do not explain."""
    moves = sorted(
        (
            (some([clipped(name, 24) for name in c["before"] or c["after"]]), c["after_ms"] - c["before_ms"])
            for c in changes
        ),
        key=lambda m: -abs(m[1]),
    )
    if len(moves) > MAX_BARS:
        moves[MAX_BARS - 1 :] = [
            (f"{len(moves) - MAX_BARS + 1} smaller changes", sum(move for _, move in moves[MAX_BARS - 1 :]))
        ]
    moves.append(("unexplained remainder", end[1] - start[1] - sum(move for _, move in moves)))
    levels = list(itertools.accumulate((move for _, move in moves), initial=start[1]))
    lefts, widths = [0, *levels[:-1], 0], [start[1], *(move for _, move in moves), end[1]]
    colours = [INK, *(GOOD if move < 0 else BAD for _, move in moves[:-1]), MUTED, INK]
    figure, axes = _figure([start[0], *(name for name, _ in moves), end[0]])
    axes.barh(range(len(widths)), widths, left=lefts, color=colours, height=0.6)
    for y, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        sign = "" if y in (0, len(widths) - 1) else "−" if width < 0 else "+"
        axes.annotate(
            sign + duration(abs(width)),
            (max(left, left + width), y),
            (4, 0),
            textcoords="offset points",
            va="center",
            color=INK,
        )
    axes.set_xlim(min(0, *levels), max(*levels, end[1]) * 1.35)
    axes.set_xlabel("milliseconds a call", color=INK)
    return figure


def setting_waterfall(baseline: Row, setting: Row) -> Figure:
    """By the device's clock where there is one, since launches would dwarf the kernels."""
    key = "device_ms" if baseline["device_ms"] and setting["device_ms"] else "ms"
    figure = waterfall((BASELINE, baseline[key]), setting["changes"], (setting["name"], setting[key]))
    if key == "device_ms":
        figure.axes[0].set_xlabel("milliseconds a call, on the device", color=INK)
    return figure


def bars(values: list[tuple[str, float]], label: str) -> Figure:
    figure, axes = _figure([name for name, _ in values])
    axes.barh(range(len(values)), [value for _, value in values], color=GOOD, height=0.6)
    axes.set_xlabel(label, color=INK)
    return figure


def live_bytes(steps: list[int]) -> Figure:
    """Memory over the schedule. A long one is thinned, keeping the highest step of each stretch."""
    stride, peak = math.ceil(len(steps) / MAX_POINTS), max(steps)
    starts = range(0, len(steps), stride)
    highest = [max(steps[at : at + stride]) for at in starts]
    figure = Figure(figsize=(6.6, 2.4))
    axes = figure.add_axes((0.13, 0.22, 0.85, 0.74))
    axes.stairs(highest, [*starts, len(steps)], fill=True, color=GOOD)
    axes.plot([steps.index(peak) + 0.5], [peak * 1.05], "v", color=BAD)
    axes.set(xlim=(0, len(steps)), ylim=(0, peak * 1.12))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: size(value)))
    axes.set_xlabel("step of the schedule", color=INK)
    axes.tick_params(colors=INK, length=0, labelsize=9, pad=5)
    axes.grid(axis="y", color=GRID, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return figure


def svg(figure: Figure) -> str:
    """For use inside a page: text stays text, and colours follow the page's theme."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hloprobe"}):
        figure.savefig(
            buffer, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    text = buffer.getvalue()
    text = re.sub(r'<style.*?</style>|(?<=<g) id="[\w.]+"', "", text[text.index("<svg") :], flags=re.S)
    return re.sub(
        r"(fill|stroke): (#[0-9a-f]{6})", lambda m: f"{m[1]}: var(--{_THEME[m[2]]})" if m[2] in _THEME else m[0], text
    )


def _figure(labels: list[str]) -> tuple[Figure, Axes]:
    """Margins are set by hand, since a layout engine would draw the figure twice."""
    names = [clipped(harmless(label), 36) for label in labels]
    height = 0.75 + 0.3 * max(len(names), 1)
    figure = Figure(figsize=(6.6, height))
    left = (0.25 + 0.07 * max(map(len, names), default=0)) / 6.6
    axes = figure.add_axes((left, 0.6 / height, 0.98 - left, 1 - 0.7 / height))
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.4, -0.6)
    axes.tick_params(colors=INK, length=0, labelsize=9, pad=5)
    axes.grid(axis="x", color=GRID, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    return figure, axes

"""Numbers as people read them."""

from collections.abc import Sequence


def figure(value: float) -> str:
    """Returns three significant digits, without an exponent."""
    if abs(value) < 0.005:
        return "<0.01" if value > 0 else "0"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"


def duration(ms: float) -> str:
    if abs(ms) >= 999.5:
        return f"{figure(ms / 1000)} s"
    return f"{figure(ms)} ms" if abs(ms) >= 0.1 or not ms else f"{figure(ms * 1000)} µs"


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "<0.1%"


def ratio(value: float) -> str:
    return figure(value) if value >= 0.1 else f"{value:.2g}"


def size(amount: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(amount) >= scale:
            return f"{figure(amount / scale)} {unit}"
    return f"{amount:.0f} B"


def amount(number: float) -> str:
    for suffix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= scale:
            return f"{figure(number / scale)} {suffix}"
    return f"{number:.0f}"


def lines_text(places: Sequence[str], shown: int = 5) -> str:
    """Names a file once for a run of its lines."""
    files = [place.rpartition(":")[0] for place in places]
    short = [
        p.rpartition(":")[2] if at and files[at] and files[at] == files[at - 1] else p for at, p in enumerate(places)
    ]
    return some(short, shown)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def some(names: Sequence[str], shown: int = 1) -> str:
    """Lists the first few names, and counts the rest."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest} more" if rest > 0 else "")


def change(speedup: float) -> str:
    """Says a ratio in its own direction: 0.5 is "2.00x slower"."""
    return f"{ratio(speedup)}x faster" if speedup >= 1 else f"{ratio(1 / speedup)}x slower"


def change_range(speedup: float, interval: tuple[float, float]) -> str:
    """Says an interval in the direction of its speed-up."""
    low, high = interval if speedup >= 1 else (1 / interval[1], 1 / interval[0])
    return f"{ratio(low)}x to {ratio(high)}x"

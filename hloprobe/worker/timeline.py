"""Where the wall time of the user's own run goes, and which of its functions compile again."""

import bisect
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .protocol import Json

# Where spans overlap, as when tracing runs an op eagerly, the first of these has the time.
# A watched call is dispatched in Python, where JAX has a far faster way, so that time is ours too.
KINDS = ("ours", "running", "compiling", "tracing", "transferring", "dispatching")
OURS, RUNNING, COMPILING, TRACING, TRANSFERRING, DISPATCHING = KINDS
STATIC_VALUE, FUNCTION_OBJECT = "the static value", "the function object"
# The framework compiles each eager op once for each shape, which is worth naming only when it never ends.
MANY_EAGER_COMPILES = 25
MAX_VALUES = 4


@dataclass(frozen=True)
class Invocation:
    """A call of a jitted function that had to compile."""

    function: object  # Held, so that no other takes its identity.
    name: str
    file: str
    line: int
    is_the_frameworks: bool
    arguments: dict[str, str]  # By path: the type, or the value if it is static.


class Timeline:
    def __init__(self) -> None:
        self._spans: list[tuple[str, float, float]] = []
        self._compiles: list[tuple[Invocation, float]] = []

    def add(self, kind: str, seconds: float) -> None:
        """A span that ends now."""
        now = time.perf_counter()
        self._spans.append((kind, now - seconds, now))

    @contextmanager
    def span(self, kind: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(kind, time.perf_counter() - start)

    def add_compile(self, invocation: Invocation, seconds: float) -> None:
        self._compiles.append((invocation, seconds))

    def wall_time(self, total: float) -> Json:
        """Without the time that recording took."""
        seconds = dict.fromkeys((*KINDS, None), 0.0)
        for owner, start, end in self._stretches():
            seconds[owner] += end - start
        shown = {kind: seconds[kind] for kind in (RUNNING, COMPILING, TRACING)}
        return {"total": total - seconds[OURS] - seconds[DISPATCHING], **shown}

    def python_between(self, moments: list[float]) -> list[float]:
        """Returns the time that no span has, between each two of these moments."""
        seconds = [0.0] * (len(moments) + 1)
        for owner, start, end in self._stretches():
            if owner is None:
                seconds[bisect.bisect(moments, start)] += end - start
        return seconds[1:-1]

    def _stretches(self) -> Iterator[tuple[str | None, float, float]]:
        """Yields each stretch from the first span to the last, with the kind that has its time."""
        edges = sorted(edge for kind, start, end in self._spans for edge in ((start, 1, kind), (end, -1, kind)))
        active = Counter[str]()
        for (now, step, kind), (following, _, _) in itertools.pairwise(edges):
            active[kind] += step
            yield next((kind for kind in KINDS if active[kind] > 0), None), now, following

    def recompiled(self) -> list[Json]:
        by_function = defaultdict(list)
        for invocation, seconds in self._compiles:
            by_function[invocation.name, invocation.file, invocation.line].append((invocation, seconds))
        found = []
        for (name, file, line), compiles in by_function.items():
            calls = [invocation for invocation, _ in compiles]
            if len(calls) >= (MANY_EAGER_COMPILES if calls[0].is_the_frameworks else 2):
                found.append(
                    {"name": name, "file": file, "line": line, "compiles": len(calls), "changed": _changed(calls)}
                    | {"seconds": sum(seconds for _, seconds in compiles[1:])}
                    | {"is_made_anew": len({id(call.function) for call in calls}) > 1}
                )
        return found


def _changed(calls: list[Invocation]) -> dict[str, list[str]]:
    paths = dict.fromkeys(path for call in calls for path in call.arguments)
    values = {path: list(dict.fromkeys(call.arguments.get(path, "absent") for call in calls)) for path in paths}
    return {path: seen[:MAX_VALUES] for path, seen in values.items() if len(seen) > 1}

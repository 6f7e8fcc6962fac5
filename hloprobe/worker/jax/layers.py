"""Finds the line that built each of Keras's own layers. Their ops otherwise have only the line of `model.fit`."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterator
from typing import Any
from unittest import mock

from ..protocol import Json

# By a layer's name. None for a name that two lines have used.
_BUILT: dict[str, tuple[str, int] | None] = {}


@contextlib.contextmanager
def watching() -> Iterator[None]:
    kind = sys.modules["keras"].layers.Layer
    initialize = kind.__init__

    @functools.wraps(initialize)
    def noting(self: Any, *args: Any, **keywords: Any) -> None:
        initialize(self, *args, **keywords)
        stack = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        caller = next(frame for frame in stack if frame.f_locals.get("self") is not self)
        place = caller.f_code.co_filename, caller.f_lineno
        is_a_leaf = type(self).__module__.startswith("keras") and not isinstance(self, sys.modules["keras"].Model)
        if is_a_leaf and "-packages" not in place[0]:
            _BUILT[self.name] = place if _BUILT.get(self.name, place) == place else None

    with mock.patch.object(kind, "__init__", noting):
        yield


def add_lines(tags: Json) -> None:
    """An op that a layer makes by calling the user's function, as Lambda does, keeps that line."""
    for entry in tags.values() if _BUILT else ():
        names = (part.rpartition("(")[2].rstrip(")") for part in reversed(entry["scope"].split("/")[:-1]))
        files = (frame[0] for frame in entry["frames"] if "/jax/" not in frame[0])
        if (built := next(filter(None, map(_BUILT.get, names)), None)) and "-packages" in next(files, "-packages"):
            entry["built"] = built

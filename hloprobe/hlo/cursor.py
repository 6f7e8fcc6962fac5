"""A place in HLO text, and the errors that name it."""

import re
from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import NoReturn, TypeVar

from hloprobe.errors import HloprobeError
from hloprobe.hlo.syntax import MAX_NESTING, SPACE

T = TypeVar("T")

WHOLE = "Copy or dump the file again, whole."
CORRECT = "Correct that line, or dump the module again."
_SPACE = re.compile(SPACE, re.S)


class Cursor:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin, self.at = text, origin, 0

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def ended(self) -> bool:
        self.take(_SPACE)
        return self.at >= len(self.text)

    def sorted(self, nodes: Iterable[T], needs: Callable[[T], Iterable[T]], at: int) -> list[T]:
        try:
            return list(TopologicalSorter({node: needs(node) for node in nodes}).static_order())
        except CycleError as error:
            self.fail(at, f"`{error.args[1][0].name}` depends on itself")

    def fail_here(self, expected: str) -> NoReturn:
        if self.ended() or ("\n" not in (rest := self.text[self.at :].rstrip()) and rest != "}"):
            self.fail(self.at, "the text ends in the middle of the module, so it looks truncated", WHOLE)
        line = rest.partition("\n")[0]
        if re.search(rf"[({{\[]{{{MAX_NESTING}}}", line):
            self.fail_nested(self.at)
        if re.fullmatch(r"\W*(\.\.\.|…|snip|truncated).*", line, re.I):
            self.fail(self.at, f"`{line[:40]}` stands for lines that were left out", "Copy the computation whole.")
        self.fail(self.at, f"expected {expected}, with balanced brackets, but found `{line[:80]}`")

    def fail_nested(self, at: int) -> NoReturn:
        self.fail(at, f"brackets are nested beyond the limit of {MAX_NESTING}", "Give the inner parts names.")

    def fail(self, at: int, cause: str, remedy: str = CORRECT) -> NoReturn:
        line = self.text.count("\n", 0, min(at, len(self.text.rstrip()))) + 1
        raise HloprobeError(f"{self.origin}:{line}: {cause}. {remedy}")

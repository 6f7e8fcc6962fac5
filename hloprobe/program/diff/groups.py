"""Union-find. SciPy has one, but importing it costs more than a whole small diff."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Groups(Generic[T]):
    def __init__(self) -> None:
        self._parent: dict[T, T] = {}

    def find(self, item: T) -> T:
        parent = self._parent
        while item in parent:
            above = parent[item]
            parent[item] = item = parent.get(above, above)
        return item

    def join(self, one: T, other: T) -> None:
        one, other = self.find(one), self.find(other)
        if one != other:
            self._parent[other] = one

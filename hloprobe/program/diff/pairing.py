"""Pairs the modules of two dumps, whose numbers and hashes differ."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from hloprobe.hlo.module import Module

T = TypeVar("T")


def pair_up(
    before: Sequence[T], after: Sequence[T], name: Callable[[T], str], clues: Sequence[Callable[[T], Hashable]]
) -> list[tuple[T | None, T | None]]:
    """By name and the best clue that agrees, then by a clue alone, then in order. A clue of None is no clue."""
    if len(before) == len(after) == 1:
        return [(before[0], after[0])]
    keys: list[Callable[[T], Hashable]] = []
    for named in (name, lambda item: stem(name(item))):
        keys += [lambda item, n=named, c=clue: c(item) and (n(item), c(item)) for clue in clues]
    keys += [lambda item: stem(name(item)), *clues[:1]]
    partner: dict[int, int] = {}
    for key in keys:
        waiting, taken = defaultdict(list), set(partner.values())
        for y, item in enumerate(after):
            if y not in taken and len(partner) < len(before):
                waiting[key(item)].append(y)
        for x, item in enumerate(before):
            if waiting and x not in partner and (shared := key(item)) is not None and waiting.get(shared):
                partner[x] = waiting[shared].pop(0)
    taken = set(partner.values())
    pairs: list[tuple[T | None, T | None]] = [
        (item, after[partner[x]] if x in partner else None) for x, item in enumerate(before)
    ]
    return pairs + [(None, item) for y, item in enumerate(after) if y not in taken]


def stem(name: str) -> str:
    """A module's name without the counters and hashes that change from run to run."""
    name = re.sub(r"__Xla.*|(\.\d+)+$", "", name)
    return re.sub(r"(?<=_)(\d+|[0-9a-f]{8,})(?=_|$)", "", name) if re.search("inference|cluster|\\d{6}", name) else name


def signature(module: Module) -> Hashable:
    return tuple(p.shape.logical for p in module.entry.parameters), module.entry.root.shape.logical

"""Bisects to the fewest ops that still go wrong when they are compiled together.

A smaller set exposes more values, which can hide the fault. So a set is kept only if the outputs still differ.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from . import errors
from .graph import Block, Call, Machine, Node, extracted, with_one_call
from .interpreter import Interpreter

# In a loop, the worst of so many runs of the ops is the one that is judged.
MAX_WATCHED_RUNS = 200
MAX_LOOPS = 3


@dataclass(frozen=True)
class Suspects:
    block: Block  # Where they are.
    nodes: list[Node]
    alone: Block
    call: Call


class Narrower:
    def __init__(self, machine: Machine, still_differs: Callable[[list[Array]], bool], deadline: float) -> None:
        self._machine, self._still_differs, self._deadline = machine, still_differs, deadline
        self._constants = {slot: node for node in machine.main.walk() if node.is_constant for slot in node.outputs}
        self._tried: dict[tuple[Node, ...], Suspects | None] = {}
        self.ran_out_of_time = False

    @property
    def compiles(self) -> int:
        return len(self._tried)

    def narrow(self, block: Block) -> Suspects | None:
        """None if even the whole block does not differ, once it is compiled apart."""
        best = self._try(block, [node for node in block.nodes if not node.is_constant])
        if best is None:
            return None
        best = self._shorten(self._shorten(best, from_start=False), from_start=True)
        best = self._try(block, _leading_to_the_last(best.nodes)) or best
        best = self._shorten(self._shorten(best, from_start=False), from_start=True)
        for node in [node for node in best.nodes if node.blocks][:MAX_LOOPS]:
            for inner in reversed(node.blocks):
                if deeper := self.narrow(inner):
                    return deeper
        return best

    def worst_inputs(self, suspects: Suspects) -> list[Array]:
        """The reference's inputs to these ops, at the run where compiling them changes most."""
        worst: list[tuple[float, list[Array]]] = []

        def both(values: list[Any]) -> list[Any]:
            plain = Interpreter(self._machine).run(suspects.alone, list(values), {})
            if next(runs, None) is not None:
                pairs = zip(suspects.call(values), plain, strict=True)
                gap = max((errors.error(np.asarray(ours), np.asarray(theirs)) for ours, theirs in pairs), default=0.0)
                if not worst or gap > worst[0][0]:
                    worst[:] = [(gap, [np.asarray(value) for value in values])]
            return plain

        runs = iter(range(MAX_WATCHED_RUNS))
        self._run(suspects, both)
        return worst[0][1]

    def _shorten(self, best: Suspects, from_start: bool) -> Suspects:
        nodes, too_few = best.nodes, 0
        while len(best.nodes) - too_few > 1:
            count = (too_few + len(best.nodes)) // 2
            if shorter := self._try(best.block, nodes[-count:] if from_start else nodes[:count]):
                best = shorter
            else:
                too_few = count
        return best

    def _try(self, block: Block, nodes: Sequence[Node]) -> Suspects | None:
        key = tuple(nodes)
        if key not in self._tried:
            self.ran_out_of_time = time.monotonic() > self._deadline
            alone = extracted(block, nodes, self._constants)
            if self.ran_out_of_time or not alone.results:
                return None
            suspects = Suspects(block, list(nodes), alone, self._machine.compile(alone))
            self._tried[key] = suspects if self._still_differs(self._run(suspects, suspects.call)) else None
        return self._tried[key]

    def _run(self, suspects: Suspects, call: Call) -> list[Array]:
        swaps = {suspects.block: with_one_call(suspects.block, suspects.nodes, suspects.alone, call)}
        return Interpreter(self._machine, swaps=swaps).outputs(self._machine.main, self._machine.arguments)


def _leading_to_the_last(nodes: list[Node]) -> list[Node]:
    needed, kept = set(nodes[-1].outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]

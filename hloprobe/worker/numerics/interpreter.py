"""Runs a block one op at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arrays import Array
from .graph import CASE, TAP, TOGETHER, WHILE, Block, Machine, Node

Watcher = Callable[[Node, list[Any], list[Any]], None]


@dataclass
class Interpreter:
    """For one run."""

    machine: Machine
    wide_steps: float = 0  # So many ops, from the first, run in float64.
    swaps: dict[Block, Block] = field(default_factory=dict)
    watcher: Watcher | None = None  # Sees each op's inputs and outputs.
    steps: int = 0

    @classmethod
    def wide(cls, machine: Machine) -> "Interpreter":
        return cls(machine, math.inf)

    def outputs(self, block: Block, arguments: Sequence[Array]) -> list[Array]:
        return [np.asarray(value) for value in self.run(block, [self.machine.put(array) for array in arguments], {})]

    def run(self, block: Block, arguments: list[Any], values: dict[int, Any]) -> list[Any]:
        block = self.swaps.get(block, block)
        values.update(zip(block.parameters, arguments, strict=True))
        arguments.clear()  # Or the list would keep each alive past its last use.
        for node, dropped in zip(block.nodes, block.last_uses, strict=True):
            values.update(zip(node.outputs, self._step(node, values, dropped), strict=True))
            for slot in dropped:
                values.pop(slot, None)
        results = [values[slot] for slot in block.results]
        for slot in {*block.parameters, *block.results}.difference(block.free):  # Or a loop would keep two states.
            values.pop(slot, None)
        return results

    def _step(self, node: Node, values: dict[int, Any], dropped: list[int]) -> list[Any]:
        if node.kind == WHILE:
            condition, body = node.blocks
            state = [values[slot] for slot in node.inputs[: len(node.outputs)]]
            for slot in set(dropped).difference(node.inputs[len(node.outputs) :]):
                values.pop(slot, None)
            while np.asarray(self.run(condition, list(state), values)[0]):
                state = self.run(body, state, values)
            return state
        inputs = [values[slot] for slot in node.inputs]
        if node.kind == CASE:
            index = int(np.asarray(inputs[0]))
            return self.run(node.blocks[index if 0 <= index < len(node.blocks) else -1], [], values)
        if node.kind == TOGETHER:
            return list(node.op(inputs))
        outputs = inputs if node.kind == TAP else self.machine.run(node, inputs, self.steps < self.wide_steps)
        self.steps += 1
        if self.watcher:
            self.watcher(node, inputs, outputs)
        return outputs

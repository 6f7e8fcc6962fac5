"""Saves values from the middle of a program: compiled, and op by op."""

from collections import Counter
from typing import Any

import numpy as np

from ..arrays import Array, is_float
from ..evidence import Tapped, Taps
from ..messages import Tap
from ..protocol import Refusal, Unit
from . import errors, origins
from .graph import TAP, Machine, Node
from .interpreter import Interpreter

MAX_VALUES, MAX_BYTES = 256, 1 << 30
REFERENCE = "_reference"


def tap(units: list[Unit], request: Tap) -> Taps:
    machines = {unit.id: unit.op_by_op(request.names[unit.id]) for unit in units if unit.id in request.names}
    chosen = {name: [node for node in machine.main.walk() if node.kind == TAP] for name, machine in machines.items()}
    sizes = [machines[name].sizes[node.outputs[0]] for name, nodes in chosen.items() for node in nodes]
    if len(sizes) > MAX_VALUES or sum(sizes) > MAX_BYTES:
        raise Refusal(
            f"--tap names {len(sizes):,} values of {sum(sizes) / 1e9:.3g} GB, beyond the limit of"
            f" {MAX_VALUES} values and {MAX_BYTES >> 30} GiB."
            " Name fewer lines or one layer's scope, add :forward, or use smaller inputs."
        )
    saved: dict[str, Any] = {}
    values, gaps, taken = [], [(0.0, True)], Counter[str]()
    missed = {tag for names in request.names.values() for tag in names}
    for unit in (unit for unit in units if chosen.get(unit.id)):
        machine, nodes = machines[unit.id], chosen[unit.id]
        reference, runs = _from_the_reference(machine, nodes, request.step)
        results = machine.compile_tapped(nodes, request.step)([machine.put(array) for array in machine.arguments])
        compiled, in_loop = list(map(np.asarray, results)), origins.looping(machine)
        for ours, usual in zip(compiled[: -len(nodes)], unit.outputs(None), strict=False):
            gaps.append((gap := errors.error(ours, usual), gap <= errors.tolerance_of(usual, request.tolerance)))
        for node, value in zip(nodes, compiled[-len(nodes) :], strict=True):
            if node in reference:
                missed.discard(tag := _own_tag(node))
                taken[stem := request.names[unit.id][tag]] += 1
                name = stem if taken[stem] == 1 else f"{stem}_{taken[stem]}"
                saved |= {name: _portable(value), name + REFERENCE: _portable(reference[node])}
                step = None if node not in in_loop else runs[node] - 1 if request.step is None else request.step
                gap = errors.error(value, reference[node])
                values.append(
                    Tapped(unit.id, node.tag, name, list(value.shape), value.dtype.name, runs[node], step, gap)
                )
    with open(request.path, "wb") as file:
        np.savez(file, **saved)
    return Taps(request.path, values, max(gaps)[0], all(within for _, within in gaps), sorted(missed))


def _own_tag(node: Node) -> str:
    return node.tag.rpartition("/")[2]


def _from_the_reference(
    machine: Machine, nodes: list[Node], step: int | None
) -> tuple[dict[Node, Array], Counter[Node]]:
    values, runs, wanted, in_loop = {}, Counter[Node](), set(nodes), origins.looping(machine)

    def watch(node: Node, inputs: list[Any], outputs: list[Any]) -> None:
        if node in wanted:
            if step in (None, runs[node]) or node not in in_loop:
                values[node] = np.asarray(outputs[0])
            runs[node] += 1

    Interpreter(machine, watcher=watch).outputs(machine.main, machine.arguments)
    return values, runs


def _portable(array: Array) -> Array:
    """An .npz cannot name bfloat16 and its like."""
    return (
        array
        if array.dtype.kind in "biufc" and array.dtype.isbuiltin == 1
        else array.astype(np.float32 if is_float(array) else np.int32)
    )

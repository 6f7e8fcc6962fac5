"""Makes some source ops of a captured program into a program of their own."""

from functools import partial
from pathlib import Path
from typing import Any

from .. import arrays
from ..walks import reachable
from . import private, stablehlo
from .private import ir
from .walking import callee_of, callees_of, functions_of, tag_of, walk


def save_region(unit: Path, tags: list[str], into: Path) -> None:
    module = private.parse((unit / "program.mlirbc").read_bytes())
    _keep_only(module, set(tags))
    types = [stablehlo.array_type(parameter["type"]) for parameter in stablehlo.parameters(module)]
    arrays.save_all(into / "inputs", arrays.invent([kind for kind in types if kind]))
    (into / "program.mlirbc").write_bytes(private.bytecode(module))


def _keep_only(module: Any, tags: set[str]) -> None:
    """What the ops read from the rest becomes a parameter, and what the rest reads from them a result."""
    functions = functions_of(module)
    chosen = [op for function in functions.values() for op, _ in walk(function, {}) if tag_of(op) in tags]
    inside, made = set(chosen), {value for op in chosen for value in op.results}
    inputs = list(dict.fromkeys(value for op in chosen for value in op.operands if value not in made))
    outputs = [
        value
        for op in chosen
        for value in op.results
        if op.operands and op.name != "stablehlo.broadcast_in_dim"  # The rest can make these for itself.
        if any(use.owner.operation not in inside for use in value.uses)
    ]
    with module.context, ir.Location.unknown():
        signature = ir.FunctionType.get([value.type for value in inputs], [value.type for value in outputs])
        attributes = {"function_type": ir.TypeAttr.get(signature), "sym_name": ir.StringAttr.get("main")}
        main = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body))
        block = main.regions[0].blocks.append(*signature.inputs)
        copies = dict(zip(inputs, block.arguments, strict=True))
        for op in chosen:
            copy = op.clone(ir.InsertionPoint(block)).operation
            for slot, value in enumerate(op.operands):
                copy.operands[slot] = copies[value]
            copies.update(zip(op.results, copy.results, strict=True))
        ir.Operation.create("func.return", operands=[copies[value] for value in outputs], ip=ir.InsertionPoint(block))
    called = reachable(filter(None, map(callee_of, chosen)), partial(callees_of, functions))
    for name, function in functions.items():
        if name not in called:
            function.erase()

"""Puts other ops in an op's place: the body of the function that it calls, or a lowered JAX function."""

import contextlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import jax

from . import private
from .ops import Shape, dtype, shape
from .private import ir
from .walking import block_of, callee_of, functions_of, main_of, name_in, walk

Types = tuple[tuple[Shape, Any], ...]


def inline_calls(module: Any) -> None:
    """Replaces each plain call by its function's body, so that a rule sees through `jit`s. XLA does so later too."""
    functions = functions_of(module)
    pending = [op for op, _ in walk(main_of(module), {})]
    while pending:
        call = pending.pop()
        if call.name == "func.call" and len(call.attributes) == 1:  # Any other attribute would be lost.
            body = block_of(functions[callee_of(call)])
            pending += _replace(call, body, list(call.operands), partial(_location_in_call, call.location))


def replace(op: Any, function: Callable[..., Any], inputs: Sequence[Any], static: dict[str, Any]) -> None:
    """Replaces an op by `function(*inputs, **static)`. The new ops keep its location, and so its source line."""
    given, returned = (tuple((shape(value), dtype(value)) for value in values) for values in (inputs, op.results))
    lowered = ir.Module.parse(_lowered(function, given, returned, tuple(static.items())))
    inline_calls(lowered)
    location = op.location
    _replace(op, block_of(main_of(lowered)), inputs, lambda _: location)


def store(op: Any) -> None:
    """Puts a barrier after an op, so that its result is computed once and not fused into its users."""
    after(op, "optimization_barrier", op.results[0].type)


def after(op: Any, kind: str, result_type: Any, **attributes: Any) -> None:
    """Adds an op that takes this op's result, and that all its users then read."""
    uses = [(use.owner, use.operand_number) for use in op.results[0].uses]
    added = ir.Operation.create(
        f"stablehlo.{kind}", [result_type], [op.results[0]], attributes, loc=op.location, ip=ir.InsertionPoint(op)
    )
    added.move_after(op)
    for user, slot in uses:
        user.operands[slot] = added.results[0]


@lru_cache(maxsize=1024)
def _lowered(function: Callable[..., Any], given: Types, returned: Types, static: tuple[tuple[str, Any], ...]) -> str:
    def cast(*arrays: Any) -> list[Any]:
        results = jax.tree.leaves(function(*arrays, **dict(static)))
        return [result.astype(kind) for result, (_, kind) in zip(results, returned, strict=True)]

    def lower() -> str:
        with private.default_tracing(
            has_64_bits=any(kind.name.endswith(("64", "128")) for _, kind in given + returned)
        ):
            shapes = (jax.ShapeDtypeStruct(*described) for described in given)
            return str(jax.jit(cast, keep_unused=True).lower(*shapes).as_text())

    # A new thread has none of the caller's meshes and traces, so a patch gives the ops that were measured.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lower).result()


def _replace(op: Any, block: Any, inputs: Sequence[Any], location_of: Callable[[Any], Any]) -> list[Any]:
    """Puts a copy of the block in the op's place, and returns the new ops."""
    values, made = dict(zip(block.arguments, inputs, strict=True)), []
    *steps, last = (view.operation for view in block.operations)
    for step in steps:
        copy = step.clone(ir.InsertionPoint(op)).operation
        for new in (copy, *(inner for inner, _ in walk(copy, {}))):
            for slot, operand in enumerate(new.operands):
                if operand in values:
                    new.operands[slot] = values[operand]
            with contextlib.suppress(AttributeError):  # jax 0.4 cannot set one.
                new.location = location_of(new)
            made.append(new)
        values.update(zip(step.results, copy.results, strict=True))
    for old, returned in zip(op.results, last.operands, strict=True):
        if old.type != returned.type:
            raise TypeError(f"the replacement of a {op.name} gives {returned.type}, and not {old.type}")
        old.replace_all_uses_with(values[returned])
    op.erase()
    return made


def _location_in_call(call: Any, op: Any) -> Any:
    """Names the op as XLA does when it inlines, `call/op`. An op of JAX's own functions has only its call's lines."""
    name = "/".join(filter(None, (name_in(call), name_in(op.location))))
    return ir.Location.name(name, childLoc=ir.Location.callsite(op.location, [call])) if name else op.location

"""The shape of an instruction that was written without one."""

from collections.abc import Iterable
from contextlib import suppress

from hloprobe.hlo.module import Instruction
from hloprobe.hlo.ops import SHAPE_PRESERVING
from hloprobe.hlo.shapes import UNKNOWN, Shape, parse_shape

_AS_THE_FIRST = {"copy", "reverse", "while", "cholesky", "scatter", "select-and-scatter", "opt-barrier"}
_COMPLEX = {"f32": "c64", "f64": "c128"}


def inferred(instruction: Instruction) -> Shape:
    """UNKNOWN for ops such as convolutions, whose rules only XLA has."""
    shapes = [operand.shape for operand in instruction.operands]
    with suppress(LookupError, ValueError):
        if UNKNOWN not in shapes:
            return _shape(instruction, shapes)
    return UNKNOWN


def _shape(instruction: Instruction, shapes: list[Shape]) -> Shape:
    opcode, numbers = instruction.opcode, instruction.numbers
    if opcode == "tuple":
        return parse_shape(f"({', '.join(shape.text for shape in shapes)})")
    if opcode in ("call", "conditional"):
        return instruction.called[0].root.shape
    first = shapes[0]
    if opcode == "get-tuple-element":
        return first.parts[numbers("index")[0]]
    if opcode in ("abs", "real", "imag"):
        return _array({whole: part for part, whole in _COMPLEX.items()}.get(first.dtype, first.dtype), first.dims)
    if opcode in SHAPE_PRESERVING:
        return shapes[1 if opcode in ("select", "clamp") else 0]
    if opcode in _AS_THE_FIRST and (opcode != "scatter" or len(shapes) == 3):
        return first
    if opcode in ("compare", "is-finite", "complex"):
        return _array(_COMPLEX[first.dtype] if opcode == "complex" else "pred", first.dims)
    if opcode == "transpose":
        return _array(first.dtype, (first.dims[axis] for axis in numbers("dimensions")))
    if opcode == "concatenate":
        [axis] = numbers("dimensions")
        joined = sum(shape.dims[axis] for shape in shapes)
        return _array(first.dtype, (*first.dims[:axis], joined, *first.dims[axis + 1 :]))
    if opcode == "reduce" and len(shapes) == 2:
        return _array(first.dtype, _without(first, numbers("dimensions")))
    if opcode == "dot":
        left, right = (numbers(f"{side}_batch_dims") + numbers(f"{side}_contracting_dims") for side in ("lhs", "rhs"))
        batch = [first.dims[axis] for axis in numbers("lhs_batch_dims")]
        return _array(first.dtype, batch + _without(first, left) + _without(shapes[1], right))
    return UNKNOWN


def _without(shape: Shape, axes: list[int]) -> list[int]:
    return [size for axis, size in enumerate(shape.dims) if axis not in axes]


def _array(dtype: str, dims: Iterable[int]) -> Shape:
    return parse_shape(f"{dtype}[{','.join(map(str, dims))}]")

"""What the HLO itself says about wasted work. Nothing here is a measurement."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple

from hloprobe.hlo import ops
from hloprobe.hlo.fingerprint import meaning
from hloprobe.hlo.kernels import Kernel, reads_per_element
from hloprobe.hlo.module import Instruction
from hloprobe.program.program import Program

# Relative costs of one evaluation. They only rank lines, so an order of magnitude is enough.
_SCALAR_CALL, _POLYNOMIAL, _DIVIDE = 40.0, 10.0, 4.0
_SCALAR_CALLS = {"sine", "cosine", "tan", "power", "atan2", "cbrt"}
_MAX_INDEXINGS = 32
# A loop's counters and small states are copied all the time, at no cost worth naming.
MIN_COPY_BYTES = 1 << 14


class Count(NamedTuple):
    """Elements of an op that a kernel evaluates in one run."""

    written: float  # As the HLO has it.
    hoisted: float  # If the code generator lifts what an inner loop does not change.


def cost(op: Instruction) -> float:
    if op.opcode in ops.FREE or op.opcode in ops.MOVING:
        return 0.0
    if op.opcode in ops.TRANSCENDENTAL:
        return _SCALAR_CALL if op.opcode in _SCALAR_CALLS else _POLYNOMIAL
    return _DIVIDE if op.opcode in ops.DIVIDING else float(reads_per_element(op))


@lru_cache(maxsize=8192)
def evaluations(kernel: Kernel) -> dict[Instruction, Count]:
    """A loop fusion computes each output element from scratch, so an op runs once for each index that reads it."""
    fusion = kernel.instruction
    if fusion.opcode != "fusion" or fusion.attributes.get("kind") == "kCustom" or not fusion.called:
        return {op: Count(op.shape.elements, op.shape.elements) for op in kernel.ops}
    body = fusion.called[0]
    # op -> (how it is indexed -> count). Readers that index it alike share one evaluation.
    demands: dict[Instruction, dict[Hashable, Count]] = defaultdict(dict)
    for output in body.root.operands if body.root.opcode == "tuple" else [body.root]:
        demands[output][0] = Count(output.shape.elements, output.shape.elements)
    counts = {}
    for op in reversed(body.instructions):
        indexings = demands.pop(op, {})
        total = Count(sum(c.written for c in indexings.values()), sum(c.hoisted for c in indexings.values()))
        if op.opcode != "parameter":
            counts[op] = total
        for indexing, count in (indexings if len(indexings) <= _MAX_INDEXINGS else {id(op): total}).items():
            for operand, step, written, hoisted in _reads(op):
                key = indexing if step is None else hash((indexing, step))
                demands[operand][key] = Count(count.written * written, count.hoisted * hoisted)
    return counts


def _reads(op: Instruction) -> Iterator[tuple[Instruction, Hashable, float, float]]:
    """Each operand, how its index derives from the op's, and its reads for one element of the op."""
    own = max(op.shape.elements // max(len(op.shape.parts), 1), 1)
    for slot, operand in enumerate(op.operands):
        if op.opcode in ops.ELEMENTWISE or op.opcode in ("tuple", "get-tuple-element"):
            yield operand, None, 1, 1
            continue
        step = op.opcode, meaning(op), op.shape.dims, op.operands[1:], slot
        share = operand.shape.elements / own
        if op.opcode in ("bitcast", "reshape", "copy"):
            yield operand, None, 1, 1
        elif op.opcode == "broadcast":
            yield operand, step, 1, 1 / _invariant_run(op)
        elif (op.opcode == "gather" and slot == 0) or (
            op.opcode in ("slice", "dynamic-slice", "transpose", "reverse") and slot == 0
        ):
            yield operand, step, 1, 1
        elif op.opcode in ("dot", "reduce-window") and operand.shape.dims:
            reads = share if op.opcode == "dot" else reads_per_element(op)
            yield operand, step, reads, reads
        else:
            yield operand, step, share, share


def _invariant_run(broadcast: Instruction) -> int:
    """How many consecutive output elements read the same element of the operand."""
    kept, run = broadcast.numbers("dimensions"), 1
    for axis in broadcast.shape.minor_to_major:
        size = broadcast.shape.dims[axis] if axis < len(broadcast.shape.dims) else 1
        if axis in kept and size > 1:
            break
        run *= size
    return max(run, 1)


def work(program: Program, kernel: Kernel) -> dict[Instruction, float]:
    """Each op's cost in one run of the kernel."""
    return {op: effective(program, count) * cost(op) for op, count in evaluations(kernel).items()}


def recomputed(program: Program, kernel: Kernel) -> dict[Instruction, float]:
    """The cost of evaluating ops more often than they have elements, in one run of the kernel."""
    counts = {op: effective(program, count) for op, count in evaluations(kernel).items() if cost(op)}
    return {
        op: (count - op.shape.elements) * cost(op)
        for op, count in counts.items()
        if count >= 2 * op.shape.elements > 0 and op.shape.dims
    }


def effective(program: Program, count: Count) -> float:
    """How many evaluations this program's platform makes of them."""
    return count.hoisted if program.lifts_invariants else count.written


def copied_bytes(kernel: Kernel) -> int:
    """The size of a whole buffer that the kernel duplicates, if that is all that it does."""
    return kernel.instruction.shape.bytes if kernel.is_copy else 0


def loop_copies(kernel: Kernel) -> list[Kernel]:
    """Copies of a large buffer on each loop step. One into another layout is a transpose, and does needed work."""
    return [
        step
        for step in kernel.steps
        if step.in_loop and copied_bytes(step) >= MIN_COPY_BYTES
        if all(o.shape.minor_to_major == step.instruction.shape.minor_to_major for o in step.instruction.operands[:1])
    ]


def copy_places(program: Program, kernel: Kernel) -> list[str]:
    """Copies have no metadata. To blame are the reads that need the old buffer, then the writes to the new."""
    node = program.flow.node[kernel.instruction]
    near = [op for op in (*program.users[node], node) if op.opcode not in ops.FREE]
    near.sort(key=lambda op: op.opcode not in ("dynamic-slice", "gather", "slice"))
    places = [program.near_place(op) for op in near] or [program.near_place(op) for op in program.flow.inputs[node]]
    return list(dict.fromkeys(filter(None, places)))


def intermediate_bytes(program: Program, kernels: list[Kernel]) -> dict[Kernel, int]:
    """What each of these kernels writes, in one call, for another of them to read."""
    node = program.flow.node
    read = {node[operand] for kernel in kernels for operand in kernel.instruction.operands}
    return {k: k.bytes_written * k.runs for k in kernels if node[k.instruction] in read}

"""Cuts the part of an unoptimized module that one culprit needs, with none of the user's data in it."""

import copy
import re

from hloprobe.hlo import ops, printer
from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.module import Computation, Instruction, Module
from hloprobe.hlo.shapes import parse_shape
from hloprobe.program.program import Program

_GLUE = ops.REARRANGING | {"tuple", "get-tuple-element", "opt-barrier", "iota"}
_DROPPED = {"metadata", "sharding", "frontend_attributes", "origin", "parameter_replication", "control-predecessors"}


def holding(unoptimized: Program, optimized: Program, kernels: list[Kernel]) -> list[Instruction]:
    """The entry computation's instructions that these kernels descend from, in order."""

    def tags(own: list[Kernel]) -> set[str]:
        work = (op for kernel in own for op in kernel.ops if op.opcode not in ops.FREE)
        paths = (
            optimized.tag(op) or optimized.inferred_tags.get(optimized.flow.node[op], "")
            for op in work
            if op.opcode != "broadcast"
        )
        return {tag for path in paths for tag in path.split("/")[:1] + path.split("/")[-1:] if tag}

    # A copy has no source op, and belongs to the whole loop that makes it.
    loops = {kernel.computation for kernel in kernels if kernel.in_loop}
    wanted = tags(kernels + [kernel for kernel in optimized.kernels if kernel.computation in loops])
    surviving = tags(optimized.kernels)
    entry = unoptimized.module.entry

    def is_wanted(instruction: Instruction) -> bool:
        inner = printer.callees(instruction.called) if instruction.opcode in ("while", "conditional") else []
        return any(
            unoptimized.tag(i) in wanted and i.opcode not in ops.FREE
            for i in [instruction, *(i for c in inner for i in c.instructions)]
        )

    chosen = set(filter(is_wanted, entry.instructions))
    # Ops that a pass simplified away still stand between the others in the unoptimized module.
    for instruction in reversed(entry.instructions):
        if instruction in chosen:
            pending = list(instruction.operands)
            for operand in pending:
                vanished = operand.opcode in ops.ELEMENTWISE and unoptimized.tag(operand) not in surviving
                if operand not in chosen and (vanished or operand.opcode in _GLUE):
                    pending += operand.operands
                    chosen.update([operand] if vanished else [])
    return [instruction for instruction in entry.instructions if instruction in chosen]


def widened(entry: Computation, chosen: list[Instruction]) -> list[Instruction]:
    """With the next ops on either side, which can decide how the chosen ones are fused."""
    users, own = entry.users(), set(chosen)
    pending = [near for i in chosen for near in (*i.operands, *users[i])]
    for near in pending:
        if near not in own and near.opcode != "parameter" and near is not entry.root:
            own.add(near)
            pending += users[near] if near.opcode in _GLUE and any(o in own for o in near.operands) else []
    return [
        instruction for instruction in entry.instructions if instruction in own and instruction.opcode != "constant"
    ]


def sliced(module: Module, chosen: list[Instruction]) -> Module:
    """Whatever the chosen instructions read from the rest becomes a parameter."""
    own, entry = set(chosen), module.entry
    for instruction in reversed(entry.instructions):
        for operand in instruction.operands if instruction in own else ():
            is_scalar = operand.opcode == "constant" and operand.shape.elements == 1
            if (
                is_scalar
                or operand.opcode in _GLUE
                or operand.shape.dtype == "tuple"
                or (operand.opcode == "convert" and not operand.shape.dims)
            ):
                own.add(operand)
    made: dict[Instruction, Instruction] = {}
    parameters = 0
    for instruction in entry.instructions:
        if instruction in own and instruction.opcode != "parameter":
            for operand in instruction.operands:
                if operand not in made:
                    made[operand] = Instruction(
                        f"input{parameters}", operand.shape, "parameter", str(parameters), "", 0
                    )
                    parameters += 1
            made[instruction] = copy.copy(instruction)
            made[instruction].operands = tuple(made[operand] for operand in instruction.operands)
    read = {operand for instruction in made.values() for operand in instruction.operands}
    results = tuple(instruction for instruction in made.values() if instruction not in read)
    instructions = list(made.values())
    if len(results) > 1:
        shape = parse_shape(f"({', '.join(result.shape.text for result in results)})")
        instructions.append(Instruction("results", shape, "tuple", "", "", 0, results))
    main = Computation("main", instructions, instructions[-1])
    return Module("repro", {}, printer.callees([main]), main)


def anonymous_text(module: Module) -> str:
    """Without the user's names, files, scopes or tables. It renames the module's own instructions."""
    for number, computation in enumerate(module.computations):
        computation.name = "main" if computation is module.entry else f"computation{number}"
    for number, instruction in enumerate(module.instructions()):
        # A reproducer runs on one device, where a sharding constraint means nothing.
        if re.match(r'"(Sharding|xla\.sdy)', instruction.attributes.get("custom_call_target", "")):
            instruction.opcode = "copy"
            instruction.attributes.clear()
        instruction.name = f"{instruction.opcode}.{number}"
        if instruction.opcode == "constant" and instruction.shape.elements > 1:
            is_table = instruction.shape.dtype.startswith(("f", "bf")) or "..." in instruction.literal
            instruction.literal = printer.invented_literal(instruction) if is_table else instruction.literal
    return printer.module_text(
        module, lambda i: {k: v for k, v in printer.with_callees(i).items() if k not in _DROPPED}
    )

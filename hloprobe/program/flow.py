"""A module's dataflow with the fusion boundaries taken away."""

from dataclasses import dataclass, field

from hloprobe.hlo import ops
from hloprobe.hlo.module import Computation, Instruction, Module

_TRANSPARENT = ops.REARRANGING | {"opt-barrier"}


@dataclass
class Flow:
    """Its nodes are the ops that make a value. Fusions, copies, reshapes and broadcasts only pass one on."""

    inputs: dict[Instruction, tuple[Instruction, ...]] = field(default_factory=dict)  # In dataflow order.
    node: dict[Instruction, Instruction] = field(default_factory=dict)  # Where each instruction's value comes from.
    computations: list[Computation] = field(default_factory=list)  # Those that are not fused; callers first.

    def users(self) -> dict[Instruction, list[Instruction]]:
        users: dict[Instruction, list[Instruction]] = {node: [] for node in self.inputs}
        for node, inputs in self.inputs.items():
            for source in inputs:
                users[source].append(node)
        return users


def flow(module: Module) -> Flow:
    found = Flow()
    callers: dict[Computation, list[Instruction]] = {module.entry: []}
    for computation in reversed(module.computations):
        if computation in callers:
            found.computations.append(computation)
            sites = callers[computation]
            # The parameters of a function with one caller are that caller's operands, as if it were inlined.
            _add(found, computation, sites[0] if len(sites) == 1 and sites[0].opcode == "call" else None, sites)
            for instruction in computation.instructions:
                if instruction.opcode in ops.CONTROL_FLOW:
                    for callee in instruction.called:
                        callers.setdefault(callee, []).append(instruction)
    return found


def _add(found: Flow, computation: Computation, caller: Instruction | None, sites: list[Instruction]) -> None:
    node, inputs = found.node, found.inputs
    stack = [(iter(computation.instructions), caller)]
    while stack:
        pending, caller = stack[-1]
        for instruction in pending:
            opcode, operands = instruction.opcode, instruction.operands
            if opcode in _TRANSPARENT and operands:
                node[instruction] = node[operands[0]]
            elif opcode == "fusion" and instruction.called:
                stack.append((iter(instruction.called[0].instructions), instruction))
                break
            elif opcode == "parameter" and caller and int(instruction.literal) < len(caller.operands):
                node[instruction] = node[caller.operands[int(instruction.literal)]]
            elif opcode == "get-tuple-element" and operands and (part := _part(found, instruction)):
                node[instruction] = part
            else:
                node[instruction] = instruction
                if instruction not in inputs:
                    context = sites if opcode == "parameter" else operands
                    inputs[instruction] = tuple([node[operand] for operand in context])
        else:
            stack.pop()
            if stack and caller:
                node[caller] = node[caller.called[0].root]


def _part(found: Flow, element: Instruction) -> Instruction | None:
    whole = found.node[element.operands[0]]
    if whole.opcode != "tuple":
        return None
    index, parts = element.numbers("index"), found.inputs[whole]
    return parts[index[0]] if index and 0 <= index[0] < len(parts) else None

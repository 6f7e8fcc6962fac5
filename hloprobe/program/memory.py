"""What holds a program's memory, by XLA's buffer assignment. These are the compiler's counts, so nothing need run."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from hloprobe.dump.buffers import Allocation, Assignment, Value
from hloprobe.hlo import ops
from hloprobe.hlo.module import Computation, Instruction
from hloprobe.program.origins import Origin, Origins, argument_name
from hloprobe.program.program import Program

_MAX_HOPS = 32


class Role(StrEnum):
    ARGUMENT = "argument"
    OUTPUT = "output"
    TEMPORARY = "temporary"


@dataclass(frozen=True)
class Buffer:
    bytes: int
    name: str  # An argument's path, or else the instruction that writes it.
    role: Role
    shape: str
    origin: Origin  # Of its contents. For an argument, of its first reader.
    last_step: int | None = None

    @property
    def dims(self) -> tuple[int, ...]:
        """A tuple has none."""
        array = re.match(r"\w+\[([\d,]+)\]", self.shape)
        return tuple(map(int, array[1].split(","))) if array else ()

    @property
    def holder(self) -> str:
        """What two compiles can agree on."""
        return self.name if self.role is Role.ARGUMENT else self.origin.place or f"{self.role} {self.shape}"


@dataclass(frozen=True)
class Memory:
    bytes_by_role: dict[Role, int]  # A donated argument counts once, as an argument.
    constant_bytes: int
    buffers: list[Buffer]  # Those live at the peak, largest first.
    live_bytes: list[int]  # At each step of the schedule. Arguments and outputs are held throughout.
    first_backward_step: int | None
    # Yields every temporary with its first step. Only a plot needs them all, so they are followed when it asks.
    temporaries: Callable[[], Iterator[tuple[int, Buffer]]]

    @property
    def peak_bytes(self) -> int:
        """What a call reserves. Temporaries share one block, whose gaps make it larger than those that are live."""
        return sum(self.bytes_by_role.values())


@dataclass(frozen=True)
class Growth:
    holder: str
    before: int
    after: int


def memory(program: Program, origins: Origins, assignment: Assignment) -> Memory:
    writers, totals = _Writers(program, origins), dict.fromkeys(Role, 0)
    buffers, slots = [], defaultdict(list)
    for number, allocation in enumerate(assignment.allocations):
        if (role := _role(allocation)) is None:
            continue
        totals[role] += allocation.bytes
        if role is Role.TEMPORARY:
            for value in allocation.values:
                slots[number, value.offset].append(value)
        elif allocation.values and not allocation.values[-1].shape.startswith("("):
            buffers.append(writers.whole(allocation, role))
    changes = [0] * (len(assignment.schedule) + 2)
    stays = [stay for values in slots.values() for stay in _stays(values, len(changes) - 2)]
    for start, end, values in stays:
        changes[start] += (size := max(value.bytes for value in values))
        changes[end + 1] -= size
    live = list(itertools.accumulate(changes[:-1], initial=totals[Role.ARGUMENT] + totals[Role.OUTPUT]))[1:]
    peak = live.index(max(live))
    buffers += (writers.at(peak, end, values) for start, end, values in stays if start <= peak <= end)
    steps = (at for at, name in enumerate(assignment.schedule) if writers.is_backward_work(name))
    held = _by_holder(buffers)
    return Memory(
        bytes_by_role=totals,
        constant_bytes=sum(allocation.bytes for allocation in assignment.allocations if allocation.is_constant),
        buffers=sorted(buffers, key=lambda buffer: (-buffer.bytes, -held[buffer.holder])),
        live_bytes=live if assignment.schedule else [],
        first_backward_step=next(steps, None),
        temporaries=lambda: (
            (start, writers.at(peak if start <= peak <= end else start, end, values)) for start, end, values in stays
        ),
    )


def grown(before: Memory, after: Memory, least_share: float) -> list[Growth]:
    """What holds more at the second's peak than at the first's, the most first."""
    held = [_by_holder(side.buffers) for side in (before, after)]
    more = (held[1] - held[0]).most_common() if after.peak_bytes > before.peak_bytes else []
    return [Growth(name, held[0][name], held[1][name]) for name, by in more if by >= least_share * after.peak_bytes]


def _by_holder(buffers: list[Buffer]) -> Counter[str]:
    held = Counter[str]()
    for buffer in buffers:
        held[buffer.holder] += buffer.bytes
    return held


def _role(allocation: Allocation) -> Role | None:
    if allocation.parameter is not None:
        return Role.ARGUMENT
    return Role.OUTPUT if allocation.is_output else Role.TEMPORARY if allocation.is_temporary else None


def _stays(values: list[Value], last_step: int) -> list[tuple[int, int, list[Value]]]:
    """When one place in memory is in use. A loop's buffer is several values, one after another."""
    stays: list[tuple[int, int, list[Value]]] = []
    ranges = [(min(value.live[0], last_step), min(value.live[1], last_step), value) for value in values if value.live]
    for start, end, value in sorted((r for r in ranges if r[0] <= r[1]), key=lambda r: r[:2]):
        if stays and start <= stays[-1][1] and value.bytes == stays[-1][2][0].bytes:
            stays[-1][2].append(value)
            stays[-1] = stays[-1][0], max(end, stays[-1][1]), stays[-1][2]
        else:
            stays.append((start, end, [value]))
    return stays


class _Writers:
    """Follows a buffer back to the op that computes what it holds."""

    def __init__(self, program: Program, origins: Origins) -> None:
        self._program, self._origins = program, origins
        computations = program.flow.computations
        self._by_name = {instruction.name: instruction for c in computations for instruction in c.instructions}
        self._loops: dict[Instruction, Instruction] = {
            parameter: loop
            for loop in self._by_name.values()
            if loop.opcode == "while"
            for callee in loop.called
            for parameter in callee.parameters
        }
        self._parameters = program.module.entry.parameters

    def whole(self, allocation: Allocation, role: Role) -> Buffer:
        filling = [value for value in allocation.values if value.bytes == allocation.bytes] or allocation.values
        value = max(filling, key=lambda value: value.live or (0, 0))
        if allocation.parameter is None or allocation.parameter >= len(self._parameters):
            return Buffer(allocation.bytes, value.instruction, role, value.shape, self._origin(value))
        parameter = self._parameters[allocation.parameter]
        readers = (self._origins.of(user) for user in self._program.users[parameter] if user.opcode not in ops.FREE)
        return Buffer(allocation.bytes, argument_name(parameter), role, value.shape, next(readers, Origin()))

    def at(self, step: int, last_step: int, values: list[Value]) -> Buffer:
        value = max((v for v in values if v.live and v.live[0] <= step), key=lambda v: v.live or (0, 0))
        name = value.instruction + "".join(f"{{{number}}}" for number in value.index)
        return Buffer(value.bytes, name, Role.TEMPORARY, value.shape, self._origin(value), last_step)

    def is_backward_work(self, name: str) -> bool:
        """XLA may zero a gradient's buffer long before the backward pass."""
        node = self._program.flow.node.get(self._by_name[name]) if name in self._by_name else None
        return node is not None and node.opcode not in ops.FREE and self._origins.of(node).is_backward

    def _origin(self, value: Value) -> Origin:
        if (instruction := self._by_name.get(value.instruction)) is None:
            return Origin()
        flow, index, found = self._program.flow, value.index, self._origins.of(instruction)
        node = flow.node[instruction]
        if node.shape.elements < instruction.shape.elements and not index and found.place:
            return found  # It is the broadcast that takes the room.
        for _ in range(_MAX_HOPS):
            loop = node if node.opcode == "while" else self._loops.get(node)
            if node.opcode == "get-tuple-element":
                node, index = flow.inputs[node][0], (*node.numbers("index"), *index)
            elif node.opcode == "tuple" and index:
                node, index = flow.inputs[node][index[0]], index[1:]
            elif loop and index:
                node, index = self._carried(loop, index[0]), index[1:]
            elif node.opcode == "dynamic-update-slice":
                found, node = self._origins.of(node), flow.inputs[node][1]
                if node.opcode in ops.FREE:
                    return found
            else:
                break
        origin = Origin() if node.opcode in ops.FREE else self._origins.of(node)
        return origin if origin.place else found

    def _carried(self, loop: Instruction, slot: int) -> Instruction:
        """What the body puts in this slot or, if it only passes the slot on, what the loop started with."""
        made, started = (self._slot(whole, slot) for whole in (_body(loop).root, loop.operands[0]))
        is_passed_on = made.opcode == "get-tuple-element" and self._program.flow.inputs[made][0] in self._loops
        return started if is_passed_on else made

    def _slot(self, whole: Instruction, slot: int) -> Instruction:
        node = self._program.flow.node[whole]
        return self._program.flow.inputs[node][slot] if node.opcode == "tuple" else node


def _body(loop: Instruction) -> Computation:
    return loop.called[-1]

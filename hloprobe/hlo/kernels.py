"""The instructions of a module that run as a unit."""

import math
import re
from dataclasses import dataclass
from typing import Any

from hloprobe.hlo import ops
from hloprobe.hlo.fingerprint import backend_config
from hloprobe.hlo.module import Computation, Instruction, Module
from hloprobe.hlo.printer import callees
from hloprobe.hlo.syntax import unquote

_TRIPS = re.compile(r"known_trip_count\W+n\W+(\d+)")
_LIBRARY_OPS = {"dot", "convolution", "fft", "cholesky", "triangular-solve", "ragged-dot"}
_LIBRARY_FUSION = re.compile(r"__(ynn|xnn|onednn|cudnn|custom)\w*fusion")


@dataclass(eq=False, repr=False, slots=True)
class Kernel:
    instruction: Instruction
    computation: Computation
    ops: list[Instruction]  # What it evaluates, without parameters.
    runs: int  # For one call of the module. A loop of unknown length counts once.
    in_loop: bool

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    @property
    def name(self) -> str:
        return self.instruction.name

    @property
    def kind(self) -> str:
        instruction = self.instruction
        if instruction.opcode == "fusion":
            return f"{instruction.attributes.get('kind', 'k')[1:].lower()} fusion".strip()
        if instruction.opcode == "custom-call":
            return f"custom-call {unquote(instruction.attributes.get('custom_call_target', ''))}"
        return instruction.opcode

    @property
    def is_library(self) -> bool:
        """Whether it calls a library, as opposed to code that XLA generated."""
        instruction = self.instruction
        if instruction.opcode == "fusion":
            return _LIBRARY_FUSION.search(instruction.attributes.get("backend_config", "")) is not None
        return instruction.opcode == "custom-call" or instruction.opcode in _LIBRARY_OPS

    @property
    def is_collective(self) -> bool:
        return self.instruction.opcode in ops.COLLECTIVES

    @property
    def is_copy(self) -> bool:
        opcodes = {op.opcode for op in self.ops} - ops.FREE
        return bool(opcodes) and opcodes <= {"copy", "copy-start"}

    @property
    def steps(self) -> list["Kernel"]:
        """What would be kernels, had a small loop not been compiled into this one; otherwise itself."""
        called = self.instruction.called
        if self.instruction.opcode != "call" or not called:
            return [self]
        return _under(called[0], callees(called), self.runs, self.in_loop)

    @property
    def bytes_read(self) -> int:
        """The size of its operands: an upper bound, since a slice reads less."""
        return sum(operand.shape.bytes for operand in set(self.instruction.operands))

    @property
    def bytes_written(self) -> int:
        last = self.instruction.called[0].root if self.instruction.opcode == "fusion" else self.instruction
        if last.opcode == "dynamic-update-slice" and len(last.operands) > 1:
            return last.operands[1].shape.bytes
        return self.instruction.shape.bytes

    @property
    def flops(self) -> int:
        """An estimate from shapes: one for each element of each op, and two a multiply-add."""
        return sum(map(flops, self.ops))

    @property
    def estimate_us(self) -> float | None:
        """XLA's GPU cost model's time. Of several, the one that it fuses by, or tiles Triton kernels by."""
        costs = self._config("reification_cost")
        costs = [c for c in (costs if isinstance(costs, list) else [costs]) if isinstance(c, dict)]
        if len(costs) > 1:
            name = "indexing-cost-model" if "__triton" in self.instruction.attribute_text else ""
            costs = [cost for cost in costs if cost.get("name", "") == name]
        return _number(costs[0].get("exec_time_us")) if costs else None

    @property
    def estimate_cycles(self) -> float | None:
        """XLA's TPU cost model's cycles."""
        return _number(self._config("estimated_cycles"))

    def _config(self, key: str) -> Any:
        written = self.instruction.attributes.get("backend_config", "")
        pending = [backend_config(written)] if key in written else []
        for config in pending:
            if key in config:
                return config[key]
            pending += [value for value in config.values() if isinstance(value, dict)]
        return None


def kernels(module: Module) -> list[Kernel]:
    """Kernels of the entry computation and of the loops, branches and calls under it."""
    return _under(module.entry, module.computations, 1, False)


def _under(outer: Computation, computations: list[Computation], runs: int, in_loop: bool) -> list[Kernel]:
    reached = {outer: (runs, in_loop)}
    found = []
    for computation in reversed(computations):
        if computation not in reached:
            continue
        runs, in_loop = reached[computation]
        for instruction in computation.instructions:
            if instruction.opcode in ops.FREE:
                continue
            if not steers(instruction):
                found.append(Kernel(instruction, computation, _ops(instruction), runs, in_loop))
                continue
            trips = _TRIPS.search(instruction.attribute_text)
            for callee in instruction.called:
                before, looped = reached.get(callee, (0, False))
                more = runs * int(trips[1]) if trips else runs
                reached[callee] = before + more, looped or in_loop or instruction.opcode == "while"
    return found


def has_fixed_loops(module: Module) -> bool:
    """Whether no loop's length depends on the data."""
    return all(_TRIPS.search(i.attribute_text) for i in module.instructions() if i.opcode == "while")


def steers(instruction: Instruction) -> bool:
    """Whether it only runs other kernels. On CPU, a small loop is compiled into a single one."""
    return instruction.opcode in ops.CONTROL_FLOW and "xla_cpu_small_call" not in instruction.attribute_text


def flops(op: Instruction) -> int:
    if op.opcode in ops.FREE or op.opcode in ops.MOVING or op.opcode in ops.CONTROL_FLOW:
        return 0
    if op.opcode in ("dot", "convolution"):
        return 2 * op.shape.elements * reads_per_element(op)
    if op.opcode in ("reduce", "reduce-window"):
        return op.shape.elements * reads_per_element(op)
    return 0 if op.opcode in ("custom-call", "fusion") else op.shape.elements


def reads_per_element(op: Instruction) -> int:
    """How many elements of its first operand go into one element of a contraction or reduction."""
    if not op.operands:
        return 1
    source = op.operands[0].shape
    if op.opcode == "dot":
        contracted = op.numbers("lhs_contracting_dims")
        return math.prod(size for axis, size in enumerate(source.dims) if axis in contracted)
    if op.opcode == "reduce":
        reduced = op.numbers("dimensions")
        return math.prod(size for axis, size in enumerate(source.dims) if axis in reduced)
    if op.opcode == "reduce-window":
        window = re.search(r"size=([\dx]+)", op.attributes.get("window", ""))
        return math.prod(map(int, re.findall(r"\d+", window[1]))) if window else 1
    if op.opcode == "convolution" and len(op.operands) > 1:
        labels = re.search(r"_(\w+)->", op.attributes.get("dim_labels", ""))
        sizes = zip(labels[1] if labels else "", op.operands[1].shape.dims, strict=False)
        return math.prod(size for label, size in sizes if label != "o")
    return 1


def _ops(instruction: Instruction) -> list[Instruction]:
    if instruction.opcode != "fusion" and instruction.opcode != "call":
        return [instruction]
    inside = set(instruction.called)
    found: list[Instruction] = []
    nested = any(i.opcode == "fusion" or i.opcode in ops.CONTROL_FLOW for c in inside for i in c.instructions)
    for computation in reversed(callees(instruction.called)) if nested else instruction.called:
        if computation in inside:
            own = []
            for op in computation.instructions:
                if op.opcode == "fusion" or op.opcode in ops.CONTROL_FLOW:
                    inside.update(op.called)
                elif op.opcode != "parameter":
                    own.append(op)
            found[:0] = own
    return found or [instruction]


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None

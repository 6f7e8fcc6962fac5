"""How far each hot kernel is from what the device can do. Bytes and flops come from shapes, so this is an estimate."""

from dataclasses import dataclass

from hloprobe.hlo import ops
from hloprobe.hlo.kernels import Kernel, has_fixed_loops
from hloprobe.program.blame.suspects import traffic
from hloprobe.program.program import Program
from hloprobe.worker.messages import DeviceLimits


@dataclass(frozen=True)
class Distance:
    kernel: Kernel
    seconds: float  # In one call, as is the next.
    least_seconds: float
    bytes_per_second: float
    flops_per_second: float
    is_bound_by_memory: bool

    @property
    def saving(self) -> float:
        return max(self.seconds - self.least_seconds, 0.0)


def distances(program: Program, limits: DeviceLimits) -> list[Distance]:
    """Leaves out opaque calls, and the kernels of a loop whose length neither the HLO nor a trace gives."""
    counts_are_known, found = has_fixed_loops(program.module), []
    for kernel in program.kernels:
        seconds, steps = program.seconds(kernel), kernel.steps
        is_counted = steps == [kernel] and kernel.name in program.runs
        is_known = counts_are_known or is_counted or not any(step.in_loop for step in steps)
        if seconds and is_known and kernel.instruction.opcode not in {"custom-call", *ops.COLLECTIVES}:
            runs = program.runs[kernel.name] if is_counted else kernel.runs
            moved, flops = (
                traffic(kernel) * runs,
                sum(step.flops * step.runs for step in steps) * runs / max(kernel.runs, 1),
            )
            is_half = any(op.opcode == "dot" and op.operands[0].shape.dtype in ("bf16", "f16") for op in kernel.ops)
            rate = (is_half and limits.half_flops_per_second) or limits.flops_per_second
            moving, computing = moved / limits.bytes_per_second, flops / rate
            rates = moved / seconds, flops / seconds
            found.append(Distance(kernel, seconds, max(moving, computing), *rates, moving >= computing))
    return found

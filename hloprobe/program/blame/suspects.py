"""Waste that one program shows by itself, with nothing to compare it with."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.module import Instruction
from hloprobe.program.blame import waste
from hloprobe.program.blame.causes import Cause, describe_duplicated, describe_loop_copies, describe_recomputed
from hloprobe.program.diff.changes import is_real_work
from hloprobe.program.diff.groups import Groups
from hloprobe.program.diff.matching import values
from hloprobe.program.program import Program

# In the units of waste.cost. A byte of memory traffic takes about as long as one simple op,
# and a library's multiply-add a small fraction of that.
BYTE_COST, LIBRARY_DISCOUNT = 1.0, 1 / 16


@dataclass(eq=False)
class Suspect:
    cause: Cause
    explanation: str
    kernels: list[Kernel]
    wasted: dict[Instruction, float] = field(default_factory=dict)  # Cost in one call.
    source: list[str] = field(default_factory=list)
    cost: float = 0.0
    share: float = 0.0  # Of the module's time if it has a profile, else of its modelled cost.
    gain: float = 0.0  # How many times the waste exceeds the cost of storing the value in its place.


def suspects(program: Program) -> list[Suspect]:
    """Worst first."""
    work = {kernel: waste.work(program, kernel) for kernel in program.kernels}
    costs = modelled_costs(program)
    weights = {k: program.seconds(k) for k in program.kernels} if program.times else costs
    total = sum(weights.values()) or 1.0
    owner = {op: kernel for kernel in program.kernels for op in kernel.ops}
    recomputed = _recomputed(program)
    already = {op for suspect in recomputed for op in suspect.wasted}
    found = [*recomputed, *_duplicated(program, work, already, owner), *_loop_copies(program)]
    for suspect in found:
        if suspect.wasted:
            suspect.cost = sum(suspect.wasted.values())
            suspect.share = sum(w / costs[owner[op]] * weights[owner[op]] for op, w in suspect.wasted.items()) / total
            stored = sum(op.shape.bytes * owner[op].runs for op in frontier(program, suspect))
            suspect.gain = suspect.cost / max(2 * BYTE_COST * stored, 1)
            lines: dict[str, float] = defaultdict(float)
            for op, cost in suspect.wasted.items():
                lines[program.near_place(op) or ""] += cost
            ranked = sorted(lines, key=lambda place: -lines[place])
            suspect.source = [place for place in ranked if place and lines[place] >= 0.02 * suspect.cost][:5]
        else:
            suspect.cost, suspect.gain = sum(costs[k] for k in suspect.kernels), float("inf")
            suspect.share = sum(weights[kernel] for kernel in suspect.kernels) / total
    return sorted(found, key=lambda suspect: -suspect.share)


def modelled_costs(program: Program) -> dict[Kernel, float]:
    """A rough cost of each kernel in one call, for ranking where there is no profile."""

    def cost(kernel: Kernel) -> float:
        arithmetic = sum(waste.work(program, kernel).values()) * (LIBRARY_DISCOUNT if kernel.is_library else 1)
        return kernel.runs * (arithmetic + BYTE_COST * traffic(kernel)) + 1

    return {kernel: cost(kernel) for kernel in program.kernels}


def frontier(program: Program, suspect: Suspect) -> list[Instruction]:
    """The last of the wasted ops: those whose values the rest of the program reads."""
    return last_ops(program, list(suspect.wasted))


def last_ops(program: Program, wasted: list[Instruction]) -> list[Instruction]:
    inside = set(wasted)

    def leaves(op: Instruction) -> bool:
        pending = list(program.users.get(op, ()))
        for user in pending:
            if user in inside:
                continue
            # A slice or concatenation between two wasted ops is part of the same chain.
            if (
                waste.cost(user)
                or user.shape.elements > 2 * op.shape.elements
                or not program.users[user]
                or len(pending) > 64
            ):
                return True
            pending += program.users[user]
        return not pending

    return [op for op in wasted if leaves(op)]


def traffic(kernel: Kernel) -> int:
    """A kernel reads no more of an operand than it asks for."""
    if kernel.instruction.opcode == "call":
        return sum(traffic(step) * step.runs for step in kernel.steps) // max(kernel.runs, 1)
    if not any(op.opcode in ("dynamic-slice", "dynamic-update-slice", "gather", "slice") for op in kernel.ops):
        return kernel.bytes_read + kernel.bytes_written
    return min(kernel.bytes_read, 4 * kernel.bytes_written) + kernel.bytes_written


def _recomputed(program: Program) -> list[Suspect]:
    """One suspect for each value, however many kernels repeat it."""
    again = {kernel: own for kernel in program.kernels if (own := waste.recomputed(program, kernel))}
    owner = {op: kernel for kernel, own in again.items() for op in own}
    found = []
    for chain in _chains(program, list(owner)):
        wasted = {op: again[owner[op]][op] * owner[op].runs for op in chain}
        kernels = list(dict.fromkeys(owner[op] for op in chain))
        worst = owner[max(wasted, key=wasted.__getitem__)]
        text = describe_recomputed(worst, {op: cost for op, cost in wasted.items() if owner[op] is worst})
        found.append(Suspect(Cause.RECOMPUTED, text, kernels, wasted))
    return found


def _duplicated(
    program: Program,
    work: dict[Kernel, dict[Instruction, float]],
    skip: set[Instruction],
    owner: dict[Instruction, Kernel],
) -> list[Suspect]:
    number = values(program)
    twins: dict[Hashable, dict[Kernel, Instruction]] = defaultdict(dict)
    for kernel, costs in work.items():
        for op in costs if kernel.instruction.opcode == "fusion" else ():
            if op not in skip and op in number and is_real_work(op) and op.opcode != "rng":
                twins[number[op], kernel.computation][kernel] = op
    copies = {op: len(group) for group in twins.values() if len(group) > 1 for op in group.values()}
    found = []
    for chain in _chains(program, list(copies)):
        wasted = {op: work[owner[op]][op] * owner[op].runs * (1 - 1 / copies[op]) for op in chain}
        text = describe_duplicated(len({number[op] for op in chain}), copies[max(wasted, key=wasted.__getitem__)])
        found.append(Suspect(Cause.DUPLICATED, text, list(dict.fromkeys(owner[op] for op in chain)), wasted))
    return found


def _loop_copies(program: Program) -> list[Suspect]:
    by_loop: dict[Hashable, dict[Kernel, None]] = defaultdict(dict)
    for kernel in program.kernels:
        for copy in waste.loop_copies(kernel):
            by_loop[copy.computation, copy.instruction.shape.logical][kernel] = None
    found = []
    for kernels in map(list, by_loop.values()):
        copies = [copy for kernel in kernels for copy in waste.loop_copies(kernel)]
        places = dict.fromkeys(place for copy in copies for place in waste.copy_places(program, copy))
        found.append(Suspect(Cause.LOOP_COPY, describe_loop_copies(kernels), kernels, source=list(places)[:5]))
    return found


def _chains(program: Program, ops: list[Instruction]) -> list[list[Instruction]]:
    """Groups ops that feed one another, or that are copies of one op."""
    if not ops:
        return []
    number, inside = values(program), set(ops)
    groups: Groups[Hashable] = Groups()
    for op in ops:
        groups.join(number.get(op, op), op)
        pending = list(program.flow.inputs.get(op, ()))
        for source in pending:
            if source in inside:
                groups.join(source, op)
            elif source.opcode in ("slice", "concatenate", "pad", "reverse") and len(pending) < 32:
                pending += program.flow.inputs[source]
    chains = defaultdict(list)
    for op in ops:
        chains[groups.find(op)].append(op)
    return list(chains.values())

"""Rules about what makes a program large: in instructions, and in memory."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from hloprobe.hlo import ops
from hloprobe.hlo.module import Instruction
from hloprobe.program.memory import Role
from hloprobe.program.program import Program
from hloprobe.study.findings.finding import Finding, Resource, Subject, listed
from hloprobe.wording import count, size

# A loop is worth rewriting from this many copies; or from the second number, if the compile takes this long.
MANY_COPIES, SOME_COPIES, SLOW_COMPILE_SECONDS = 32, 8, 10.0
MIN_INSTRUCTIONS = 500
# Saving activations is how a gradient works. It is worth naming where it holds most of a peak that could matter.
ACTIVATIONS_SHARE, MIN_ACTIVATIONS_BYTES = 0.5, 128_000_000


def unrolled_loop(subject: Subject) -> Iterator[Finding]:
    ran = (op for kernel in subject.kernels for op in kernel.ops if op.opcode not in ops.FREE)
    made = Counter(subject.origins.of(op).place for op in ran)
    least = SOME_COPIES if (subject.compile_seconds or 0) >= SLOW_COMPILE_SECONDS else MANY_COPIES
    if made.total() < MIN_INSTRUCTIONS or (source := subject.unoptimized) is None:
        return
    repeats = {place: own for place, own in _repeats(source).items() if len(own) >= least and made[place]}
    if not repeats:
        return
    hottest = max(repeats, key=made.__getitem__)
    copies = len(repeats[hottest])
    # Copies that do not feed each other, as in a map over parameters, are no loop to scan.
    if 2 * _longest_chain(source, set(repeats[hottest])) > copies:
        places = sorted(repeats, key=lambda place: -made[place])
        share = sum(made[place] for place in places) / made.total()
        message = (
            f"A Python loop makes {copies} copies of {'this line' if len(places) == 1 else 'these lines'},"
            f" which are {share:.0%} of the {made.total():,} instructions that code is generated for."
        )
        remedy = "Write the loop with jax.lax.scan, over stacked weights if each step has its own."
        saving = share * (1 - 1 / copies)
        yield Finding(
            "unrolled-loop",
            subject.entry.name,
            message,
            listed(places),
            remedy,
            None,
            saving,
            costs=Resource.COMPILE_TIME,
        )


def saved_activations(subject: Subject) -> Iterator[Finding]:
    if (memory := subject.memory) is None or memory.first_backward_step is None:
        return
    saved = [
        buffer
        for buffer in memory.buffers
        if buffer.role is Role.TEMPORARY and buffer.origin.is_differentiated and not buffer.origin.is_backward
        if (buffer.last_step or 0) >= memory.first_backward_step
    ]
    total = sum(buffer.bytes for buffer in saved)
    # One buffer is what a checkpoint itself keeps.
    droppable = total - max((buffer.bytes for buffer in saved), default=0)
    if droppable >= max(MIN_ACTIVATIONS_BYTES, ACTIVATIONS_SHARE * memory.peak_bytes):
        by_line = Counter[str]()
        for buffer in saved:
            by_line[buffer.origin.place] += buffer.bytes
        message = (
            f"{count(len(saved), 'activation')} of the forward pass, {size(total)}, are kept for the backward pass."
        )
        remedy = (
            "Wrap each layer, or the scan's body, in jax.checkpoint. It then keeps only its input,"
            " and runs forward twice."
        )
        places, share = listed(place for place, _ in by_line.most_common()), droppable / memory.peak_bytes
        yield Finding(
            "saved-activations", subject.entry.name, message, places, remedy, None, share, costs=Resource.MEMORY
        )


def _repeats(source: Program) -> dict[str, list[Instruction]]:
    """For each line, the copies of one of its ops in the forward pass."""
    groups: dict[str, dict[Hashable, list[Instruction]]] = defaultdict(lambda: defaultdict(list))
    for op in source.flow.inputs:
        if op.opcode in ops.FREE | ops.MOVING or not (place := source.place(op)):
            continue
        tag = source.tag(op)
        scope = source.source_ops(tag)[-1].scope if tag else op.op_name
        if "transpose(" not in scope:
            groups[place][source.span_of_tag(tag), op.opcode, op.shape.logical].append(op)
    usual = {place: statistics.mode(sorted(map(len, own.values()))) for place, own in groups.items()}
    return {place: next(same for same in own.values() if len(same) == usual[place]) for place, own in groups.items()}


def _longest_chain(source: Program, members: set[Instruction]) -> int:
    depth: dict[Instruction, int] = {}
    for node, inputs in source.flow.inputs.items():
        depth[node] = max((depth.get(before, 0) for before in inputs), default=0) + (node in members)
    return max(depth.values())

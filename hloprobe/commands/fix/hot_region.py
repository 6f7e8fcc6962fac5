"""The part of a model that stands for its time: one of each kind of hot kernel, where the layers repeat them."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from hloprobe import policy
from hloprobe.hlo import ops
from hloprobe.hlo.kernels import Kernel
from hloprobe.program.program import Program
from hloprobe.program.source_graph import SourceGraph
from hloprobe.worker.walks import reachable

# A called function with at most this many ops comes along whole.
_SMALL_FUNCTION = 64
# Kinds that repeat this many times less often than the hottest would get too much weight in a region's time.
_RARER = 4
_SHARED = {"broadcast_in_dim", "constant", "iota"}
_NEVER = {"while", "case", "if", "return"}


@dataclass(frozen=True)
class Region:
    unit: str
    tags: tuple[str, ...]
    # The source ops of each kernel that it should compile to, with the share of the time that those like it take.
    kernels: dict[frozenset[str], float]

    def reproduced_share(self, compiled: Program) -> float:
        """The share of the model's time whose kernels the region compiled to."""
        made = [_source_ops(compiled, kernel) for kernel in compiled.kernels]
        return sum(
            share
            for wanted, share in self.kernels.items()
            if any(len(wanted & other) >= policy.SAME_KERNEL * len(wanted | other) for other in made)
        )


def hot_region(graph: SourceGraph, module_share: float) -> Region | None:
    """None if no small part of the program stands for most of the workload's time."""
    program, sizes = graph.program, Counter(op.function for op in graph.tags.values())
    kinds: dict[Hashable, list[Kernel]] = defaultdict(list)
    for kernel in program.kernels:
        if program.seconds(kernel) and _source_ops(program, kernel):
            kinds[kernel.instruction.shape.text, frozenset(program.places(kernel)), len(kernel.ops) > 2].append(kernel)
    total = sum((program.times or {}).values())
    ranked = sorted(kinds.values(), key=lambda kind: -sum(map(program.seconds, kind)))
    typical = {
        sorted(kind, key=program.seconds)[len(kind) // 2]: module_share * sum(map(program.seconds, kind)) / total
        for kind in ranked
        if len(kind) * _RARER >= len(ranked[0])
    }
    if sum(typical.values()) < policy.REGION_COVERS:
        return None

    def is_whole(tag: str) -> bool:
        return graph.tags[tag].op not in _NEVER and (
            not graph.tags[tag].callee or sizes[graph.tags[tag].callee] <= _SMALL_FUNCTION
        )

    def members(kernel: Kernel) -> set[str]:
        paths = (program.tag(op).split("/") for op in kernel.ops if op.opcode not in ops.FREE and program.tag(op))
        tags = (next(filter(is_whole, path), None) for path in paths)
        return {tag for tag in tags if tag and graph.tags[tag].op not in _SHARED}

    chosen = {tag for kernel in typical for tag in members(kernel)}
    elsewhere = {tag for kernel in program.kernels for tag in members(kernel)}
    # Reshapes, constants and ops that a pass simplified away have no kernel, and still decide how others fuse.
    chosen = set(
        reachable(chosen, lambda tag: (o for o in graph.tags[tag].operands if o and o not in elsewhere and is_whole(o)))
    )
    if len(chosen) > policy.REGION_SIZE * len(graph.tags):
        return None
    shares: dict[frozenset[str], float] = defaultdict(float)
    for kernel, share in typical.items():
        shares[_source_ops(program, kernel)] += share
    return Region(graph.unit, tuple(tag for tag in graph.tags if tag in chosen), dict(shares))


def _source_ops(program: Program, kernel: Kernel) -> frozenset[str]:
    tags = (program.tag(op) or program.tag(kernel.instruction) for op in kernel.ops if op.opcode not in ops.FREE)
    # Equal constants are merged, so which one's tag survives is an accident.
    return frozenset(own for tag in tags if (own := tag.rpartition("/")[2]) and program.tags[own].op not in _SHARED)

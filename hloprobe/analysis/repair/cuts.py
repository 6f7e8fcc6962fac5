"""Where to cut: from what the user wrote, or from waste in the HLO, to source ops."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable

from hloprobe.analysis.blame import waste
from hloprobe.analysis.blame.suspects import last_ops
from hloprobe.analysis.program import Program
from hloprobe.hlo import ops
from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.module import Instruction
from hloprobe.interventions import Cut
from hloprobe.run.records import SourceOp

_READS = {"dynamic_slice", "gather", "slice", "StridedSlice", "GatherV2", "Slice"}
_UPDATES = {"dynamic_update_slice", "scatter"}
_BODIES = {"while", "case", "if"}
_NO_WORK = {"constant", "broadcast_in_dim", "iota", "return", "get_tuple_element", "tuple", "Const", "_Arg", "_Retval"}
_RESHAPES = {"reshape", "convert", "transpose"}


class SourceGraph:
    """The source ops of one captured program."""

    def __init__(self, program: Program, unit: str) -> None:
        self.program, self.unit, self.tags = program, unit, program.tags
        self.users: dict[str, list[str]] = defaultdict(list)
        for tag, op in self.tags.items():
            for operand in dict.fromkeys(op.operands):
                self.users[operand].append(tag)

    def select(self, written: str) -> list[str]:
        """The source ops at FILE:LINE, in a scope, of a kind, or with one tag."""
        if line := re.fullmatch(r"(.*):(\d+)", written):
            file, number = os.path.normpath(line[1]), int(line[2])
            return [
                tag
                for tag, op in self.tags.items()
                if any(f[1] == number and _same_file(f[0], file, self.program.directory) for f in op.frames)
            ]
        if written in self.tags:
            return [written]
        scope = re.compile(rf"(^|[/(]){re.escape(written)}([/)]|$)")
        return [tag for tag, op in self.tags.items() if op.op == written or scope.search(op.scope)]

    def escaping(self, selected: list[str]) -> list[Cut]:
        """A barrier around the values that leave the selection, in each block that has some."""
        inside = set(selected)
        called = {self.tags[tag].callee for tag in selected}
        blocks = defaultdict(list)
        for tag in selected:
            op = self.tags[tag]
            leaves = any(user not in inside or self.tags[user].op == "return" for user in self.users[tag])
            if leaves and self.can_cut(tag) and not (op.function and op.function in called):
                blocks[op.function, op.parent].append(tag)
        return [self.cut(tags) for tags in blocks.values()]

    def after_waste(self, wasted: list[Instruction]) -> list[Cut]:
        """One cut for each value at the end of a wasted chain, the costliest first."""
        found = {}
        last = last_ops(self.program, wasted)
        for op in sorted(last, key=lambda op: -self._chain_cost(op, set(wasted))):
            for path in self._values(self.program.inferred_tags.get(op, ""), op.shape.elements):
                found[path] = self.cut([path])
        return list(found.values())

    def before_copies(self, holders: list[Kernel]) -> list[Cut]:
        """A buffer is copied when a read of it is fused into, or ordered after, its update."""
        copies = [copy for holder in holders for copy in waste.loop_copies(holder)]
        sizes = {kernel.instruction.shape.elements for kernel in copies}
        bodies = {kernel.computation for kernel in copies}
        # Passes rebuild the reads without their tags, so they are looked up among the loop's source ops.
        steps = (step for kernel in self.program.kernels for step in kernel.steps if step.computation in bodies)
        paths = {self.program.tag(op) for step in steps for op in step.ops} - {""}
        blocks = {
            (self.op(own).function, self.op(own).parent): own.removesuffix(own.rpartition("/")[2])
            for path in paths
            for own in itertools.accumulate(path.split("/"), "{}/{}".format)
        }
        reads = {
            self._lifted(blocks[op.function, op.parent] + tag)
            for tag, op in self.tags.items()
            if op.op in _READS and (op.function, op.parent) in blocks and _size(op.input_type) in sizes
        }
        if not reads:
            return []
        # The update may be inside a library's function; then its call stands for it.
        first = self.op(min(reads))
        updating = {op.function for op in self.tags.values() if op.op in _UPDATES}
        updates = [
            min(reads).removesuffix(min(reads).rpartition("/")[2]) + tag
            for tag, op in self.tags.items()
            if (op.op in _UPDATES or op.callee in updating) and _size(op.input_type) in sizes
            if (op.function, op.parent) == (first.function, first.parent)
        ]
        # An update that needs what was read already waits for it. Any other must be made to.
        needed = [updates[0].rpartition("/")[2]] if updates else []
        for tag in needed:
            needed += [operand for operand in self.tags[tag].operands if operand and operand not in needed]
        waits = any(read.rpartition("/")[2] in needed for read in reads)
        return [self.cut(sorted(reads), update="" if waits or not updates else updates[0])]

    def inside(self, kernel: Kernel) -> list[Cut]:
        """With no waste to go by: the inputs of a kernel's heavy ops, and its costly ops."""
        own = set(kernel.ops)
        inputs = self.program.flow.inputs
        heavy = [op for op in kernel.ops if op in inputs and op.opcode not in ops.ELEMENTWISE | ops.FREE]
        chosen = [source for op in heavy for source in inputs[op] if source in own and waste.cost(source)]
        chosen += [
            op for op in kernel.ops if waste.cost(op) > 4 and any(u in own for u in self.program.users.get(op, ()))
        ]
        work = waste.work(self.program, kernel)
        ranked = sorted({op for op in chosen if op.shape.elements > 1}, key=lambda op: -self._chain_cost(op, set(work)))
        tags = [(self.program.inferred_tags.get(op, ""), op.shape.elements) for op in ranked]
        return [self.cut([path]) for path in dict.fromkeys(path for tag in tags for path in self._values(*tag))]

    def op(self, path: str) -> SourceOp:
        return self.program.source_ops(path)[-1]

    def cut(self, paths: list[str], update: str = "") -> Cut:
        return Cut(self.unit, tuple(paths), self.program.place_of_tag(paths[-1]) or paths[-1], update)

    def can_cut(self, tag: str) -> bool:
        op = self.tags[tag]
        in_reducer = op.parent in self.tags and self.tags[op.parent].op not in _BODIES
        return op.op not in _NO_WORK and op.type.startswith("tensor") and not in_reducer

    def _values(self, path: str, size: int) -> list[str]:
        """Passes move work across broadcasts, so a small instruction may carry a large op's tag."""
        if not path:
            return []
        calls, _, own = path.rpartition("/")
        found, pending = [], [own]
        for tag in pending:
            op = self.tags[tag]
            if _size(op.type) > size and len(pending) < 32:
                pending += [operand for operand in op.operands if operand in self.tags and operand not in pending]
            elif self.can_cut(tag) and (_size(op.type) > 1 or tag == own):
                found.append(self._lifted(f"{calls}/{tag}" if calls else tag))
        return found

    def _lifted(self, path: str) -> str:
        """The value as the user's code sees it: the end of its expression, and outside library functions."""
        steps = path.split("/")
        while True:
            op, users = self.tags[steps[-1]], self.users[steps[-1]]
            user = self.tags[users[0]] if len(users) == 1 else None
            if user and user.op in _RESHAPES and user.frames == op.frames:
                steps[-1] = users[0]
            elif user and user.op == "return" and not op.parent and len(steps) > 1 and not self._is_users(steps):
                steps.pop()
            else:
                return "/".join(steps)

    def _is_users(self, steps: list[str]) -> bool:
        return self.program.frame_of_tag("/".join(steps)) != self.program.frame_of_tag("/".join(steps[:-1]))

    def _chain_cost(self, last: Instruction, within: set[Instruction]) -> float:
        chain, seen = [last], {last}
        for op in chain:
            fresh = [
                source for source in self.program.flow.inputs.get(op, ()) if source in within and source not in seen
            ]
            seen.update(fresh)
            chain += fresh
        return sum(map(waste.cost, chain))


def _size(tensor_type: str) -> int:
    return math.prod(int(size) for size in re.findall(r"(\d+)x", tensor_type))


def still_fused(program: Program, cuts: Iterable[Cut]) -> list[str]:
    """The places of cuts whose value shares a kernel with one of its consumers in this optimized program."""
    owner = {op: kernel for kernel in program.kernels if kernel.instruction.opcode == "fusion" for op in kernel.ops}
    failed = []
    for cut in cuts:

        def is_cut(op: Instruction, cut: Cut = cut) -> bool:
            path = f"/{program.inferred_tags.get(op, '')}/"
            return any(f"/{tag}/" in path for tag in cut.ops)

        own = (
            op for op in owner if op in program.users and op.opcode not in ops.FREE and program.tag(op) and is_cut(op)
        )
        if any(
            owner.get(user) is owner[op] and program.tag(user) and not is_cut(user) and user.opcode not in ops.FREE
            for op in own
            for user in program.users[op]
        ):
            failed.append(cut.place)
    return failed


def _same_file(recorded: str, written: str, directory: str) -> bool:
    whole = os.path.normpath(os.path.join(directory, written))
    return recorded in (written, whole) or recorded.endswith(os.sep + written)

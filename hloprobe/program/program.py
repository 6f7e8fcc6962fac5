"""A module with what is known about it: where its ops came from, and what its kernels cost."""

from __future__ import annotations

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from hloprobe.hlo import ops
from hloprobe.hlo.kernels import Kernel, kernels
from hloprobe.hlo.module import Frame, Instruction, Module
from hloprobe.program.flow import Flow, flow

if TYPE_CHECKING:
    from hloprobe.platforms.rates import Rates
    from hloprobe.run.records import SourceOp

Span = tuple[str, int, int, int, int]  # File, line, column, end line, end column.

_CONTRACTIONS = {"dot": ("dot_general", "dot"), "convolution": ("convolution",)}
_MAX_SEARCHED = 64
_TAG = re.compile(r"\w*_hp\d+")


@dataclass(eq=False, repr=False)
class Program:
    module: Module
    tags: dict[str, SourceOp] = field(default_factory=dict)
    times: dict[str, float] | None = None  # Measured seconds a call, by kernel.
    directory: str = ""  # Files under it are named relative to it.
    lifts_invariants: bool = True  # As its platform has it.
    runs: dict[str, float] = field(default_factory=dict)  # Measured, by kernel, where a loop's length is unknown.
    rates: Rates | None = None  # Of the card that it was compiled for, where that is not here.
    _tag_of: dict[Instruction, str] = field(default_factory=dict, init=False)
    _span_of: dict[str, Span | None] = field(default_factory=dict, init=False)

    @cached_property
    def kernels(self) -> list[Kernel]:
        return kernels(self.module)

    @cached_property
    def by_name(self) -> dict[str, Kernel]:
        return {kernel.name: kernel for kernel in self.kernels}

    @cached_property
    def flow(self) -> Flow:
        return flow(self.module)

    @cached_property
    def users(self) -> dict[Instruction, list[Instruction]]:
        """Of the nodes of `flow`."""
        return self.flow.users()

    @cached_property
    def readers(self) -> dict[Kernel, list[Kernel]]:
        """Of each kernel that another of its computation reads."""
        made = {kernel.instruction: kernel for kernel in self.kernels}
        readers = defaultdict(list)
        for kernel in self.kernels:
            for operand in dict.fromkeys(kernel.instruction.operands):
                while operand.opcode in ("bitcast", "get-tuple-element") and operand.operands:
                    operand = operand.operands[0]
                if operand in made:
                    readers[made[operand]].append(kernel)
        return dict(readers)

    def seconds(self, kernel: Kernel) -> float:
        return (self.times or {}).get(kernel.name, 0.0)

    def tag(self, instruction: Instruction) -> str:
        """The source op that the instruction descends from, as `call/.../op`; empty if a pass made it."""
        if instruction not in self._tag_of:
            name = instruction.op_name.partition(";")[0] if self.tags else ""
            parts = [part for part in _TAG.findall(name) if part in self.tags]
            calls = (part for part in parts[:-1] if self.tags[part].callee)
            self._tag_of[instruction] = "/".join([*calls, *parts[-1:]])
        return self._tag_of[instruction]

    def source_ops(self, tag: str) -> list[SourceOp]:
        return [self.tags[part] for part in tag.split("/") if part]

    @cached_property
    def inferred_tags(self) -> dict[Instruction, str]:
        """A tag for each node of `flow`. An op that a pass made takes its user's, or else its operand's."""
        inputs = self.flow.inputs
        found = {node: "" if node.opcode in ops.FREE else self.tag(node) for node in inputs}
        for order, neighbours in ((reversed(inputs), self.users), (iter(inputs), inputs)):
            for node in order:
                if not found[node] and node.opcode not in ("constant", "parameter", "tuple"):
                    near = (n for n in neighbours[node] if n.opcode not in ops.CONTROL_FLOW)
                    found[node] = next((found[n] for n in near if found[n]), "")
                    if _contraction(node) and neighbours is self.users:
                        # Its only user may be a reshape that returns it.
                        user = found[node] or next(filter(None, map(self.tag, neighbours[node])), "")
                        # A pass may also have folded its user into an op of another line.
                        ends = filter(None, [user, self._returns.get("main")])
                        before = (self._contraction_before(end, node) for end in ends)
                        found[node] = next(filter(None, before), found[node])
        return found

    def _contraction_before(self, tag: str, made: Instruction) -> str | None:
        """Passes rebuild batched products without their tags, and these are too costly to give to a neighbour."""
        pending = [tag]
        for path in pending:
            calls, _, own = path.rpartition("/")
            op, prefix = self.tags[own], f"{calls}/" if calls else ""
            is_alike = op.op in _contraction(made) and tensor_elements(op.type) == made.shape.leaves()[0].elements
            if is_alike and path not in self._tagged_contractions:
                return path
            if op.callee in self._returns:
                before = [f"{path}/{self._returns[op.callee]}"]
            else:
                before = [prefix + operand for operand in op.operands if operand]
                if calls and "" in op.operands:  # It reads an argument of its function.
                    outer, _, call = calls.rpartition("/")
                    before += (f"{outer}/{operand}".lstrip("/") for operand in self.tags[call].operands if operand)
            pending += (other for other in before if other not in pending and len(pending) < _MAX_SEARCHED)
        return None

    @cached_property
    def _tagged_contractions(self) -> set[str]:
        return {self.tag(node) for node in self.flow.inputs if _contraction(node)}

    @cached_property
    def _returns(self) -> dict[str, str]:
        """By function."""
        return {op.function: tag for tag, op in self.tags.items() if op.op == "return" and not op.parent}

    def place(self, instruction: Instruction) -> str | None:
        """The user's line, or else the scope, that an instruction's own metadata leads to."""
        if self.tags:
            return self.place_of_tag(self.tag(instruction))
        if "metadata" not in instruction.attribute_text:
            return None
        frames = self.module.frames(instruction)
        scope = instruction.op_name.partition(";")[0]
        frame = next((frame for frame in frames if not frame.in_library), None)
        if frame is None and frames and "op_type" not in instruction.metadata:
            frame = frames[0]
        return self._named(frame) if frame else _scope(scope) if instruction.opcode != "parameter" else None

    def place_of_tag(self, tag: str) -> str | None:
        if built := next((op.built for op in self.chain(tag) if op.built), None):
            return self._named(Frame(*built))
        frame = self.frame_of_tag(tag)
        if frame:
            return self._named(frame)
        return _scope("/".join(op.scope for op in self.source_ops(tag) if op.scope))

    def frame_of_tag(self, tag: str) -> Frame | None:
        span = self.span_of_tag(tag)
        return Frame(*span[:2]) if span else None

    def span_of_tag(self, tag: str) -> Span | None:
        """The innermost frame that is the user's. An op in a library's function has none, so its caller's."""
        if tag not in self._span_of:
            self._span_of[tag] = next(self.stack_of_tag(tag), None)
        return self._span_of[tag]

    def stack_of_tag(self, tag: str) -> Iterator[Span]:
        """The user's frames, innermost first."""
        for op in self.chain(tag):
            # A function that is traced once keeps the stack of its first caller, whoever calls it later.
            borrowed = self._call_frames.get(op.function, set())
            yield from (frame for frame in op.frames if frame not in borrowed and not Frame(*frame[:2]).in_library)

    def chain(self, tag: str) -> list[SourceOp]:
        """The op, then the calls that lead to it. Where the tag names none, its function's first."""
        chain = self.source_ops(tag)[::-1]
        while chain and chain[-1].function in self._callers and len(chain) < 32:
            chain.append(self.tags[self._callers[chain[-1].function]])
        return chain

    def near_place(self, instruction: Instruction) -> str | None:
        """As `place`, but an op without metadata takes its neighbours'."""
        node = self.flow.node.get(instruction)
        if self.tags and node:
            return self.place(instruction) or self.place_of_tag(self.inferred_tags[node])
        return self.place(instruction) or self.place(self.nearest_with_a_place(instruction))

    def nearest_with_a_place(self, instruction: Instruction) -> Instruction:
        """Returns it or a neighbour, for a dump, where no tag can be inferred."""
        node = self.flow.node.get(instruction)
        near = (instruction, node, *self.users[node][:8], *self.flow.inputs[node]) if node else ()
        return next((other for other in near if other.opcode not in ops.FREE and self.place(other)), instruction)

    def places(self, kernel: Kernel) -> list[str]:
        """A kernel's source lines, those with the most ops first."""
        counts = Counter(self.place(op) for op in kernel.ops if op.opcode not in ops.FREE)
        found = [place for place, _ in counts.most_common() if place]
        return found or list(filter(None, [self.place(kernel.instruction)]))

    @cached_property
    def _callers(self) -> dict[str, str]:
        """The tag of each function's first call."""
        return {op.callee: tag for tag, op in reversed(self.tags.items()) if op.callee}

    @cached_property
    def _call_frames(self) -> dict[str, set[Span]]:
        frames: dict[str, set[Span]] = {}
        for op in self.tags.values():
            if op.callee:
                frames.setdefault(op.callee, set()).update(op.frames)
        return frames

    def _named(self, frame: Frame) -> str:
        return f"{short_path(frame.file, self.directory)}:{frame.line}"


def _contraction(op: Instruction) -> tuple[str, ...]:
    """Returns the source ops that can become this op, if it is a product or a convolution."""
    is_a_library_product = op.opcode == "custom-call" and "__cublas" in op.attribute_text
    return _CONTRACTIONS.get("dot" if is_a_library_product else op.opcode, ())


def short_path(file: str, directory: str) -> str:
    return file.removeprefix(directory.rstrip(os.sep) + os.sep) if directory.strip(os.sep) else file


def tensor_elements(tensor_type: str) -> int:
    return math.prod(int(size) for size in re.findall(r"(\d+)x", tensor_type))


def _scope(op_name: str) -> str | None:
    return op_name.rpartition("/")[0] or op_name or None

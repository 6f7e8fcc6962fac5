"""Finds which ops of two programs are the same op. Names of instructions are never consulted."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from hloprobe.hlo import ops
from hloprobe.hlo.fingerprint import meaning
from hloprobe.hlo.module import Instruction
from hloprobe.program.diff.groups import Groups
from hloprobe.program.program import Program

Origins = dict[Instruction, Hashable]


class Match(StrEnum):
    """How sure it is that the two sides of a change do the same work."""

    TAGS = "tags"  # Both descend from the same tagged source ops.
    EXACT = "exact"  # The same computation on the same inputs.
    LIKELY = "likely"  # The same metadata, or the same op between matched neighbours.
    GUESS = "guess"  # Only its place in the graph.


@dataclass
class Matching:
    """An origin for each node of each side's flow; equal origins are the same source op."""

    before: Origins
    after: Origins
    values: tuple[dict[Instruction, int], dict[Instruction, int]]  # Equal for the same op on the same inputs.
    default: Match
    doubts: dict[Hashable, Match] = field(default_factory=dict)


def match(before: Program, after: Program) -> Matching:
    numbers: dict[Hashable, int] = {}
    a, b = _Graph(before, numbers), _Graph(after, numbers)
    if before.tags and before.tags == after.tags:
        return Matching(dict(before.inferred_tags), dict(after.inferred_tags), (a.value, b.value), Match.TAGS)
    pairing = _Pairing(a, b)
    pairing.run()
    of_a, of_b = pairing.origins()
    return Matching(
        {node: of_a[value] for node, value in a.value.items()},
        {node: of_b[value] for node, value in b.value.items()},
        (a.value, b.value),
        Match.EXACT,
        pairing.doubts,
    )


def values(program: Program) -> dict[Instruction, int]:
    """A number for each node of the flow, equal for the same op on the same inputs."""
    return _Graph(program, {}).value


class _Graph:
    """Values, numbered so that equal computations on equal inputs get one number on both sides."""

    def __init__(self, program: Program, numbers: dict[Hashable, int]) -> None:
        self.program = program
        self.value: dict[Instruction, int] = {}
        self.example: dict[int, Instruction] = {}
        self.inputs: dict[int, tuple[int, ...]] = {}
        value = self.value
        roles = {
            parameter: role
            for node in program.flow.inputs
            if node.opcode in ops.CONTROL_FLOW
            for role, callee in enumerate(node.called)
            for parameter in callee.parameters
        }
        for node, sources in program.flow.inputs.items():
            inputs = tuple([value[source] for source in sources])
            if node.opcode == "parameter":
                inputs = tuple(sorted(inputs))
                key: Hashable = node.literal, roles.get(node), inputs, node.shape.logical
            elif node.opcode == "constant":
                key = node.literal, node.shape.dtype, node.shape.elements
            else:
                applied = tuple([callee.root.opcode for callee in node.called]) if node.called else ()
                key = node.opcode, node.shape.dtype, node.shape.elements, meaning(node), applied, inputs
            value[node] = number = numbers.setdefault(key, len(numbers))
            if number not in self.example:
                self.example[number], self.inputs[number] = node, inputs
        self.root = value[program.flow.node[program.module.entry.root]]
        self.users: dict[int, list[int]] = defaultdict(list)

    def index_users(self) -> None:
        for number, inputs in self.inputs.items():
            for source in dict.fromkeys(inputs):
                self.users[source].append(number)

    def label(self, number: int) -> Hashable:
        node = self.example[number]
        detail = node.literal or (meaning(node) if node.opcode == "get-tuple-element" else "")
        return node.opcode, node.shape.dtype, node.shape.elements, detail

    def size(self, number: int) -> Hashable:
        node = self.example[number]
        return None if node.opcode in ("constant", "parameter") else node.shape.elements

    def metadata(self, number: int) -> Hashable:
        node = self.example[number]
        name = node.op_name if node.opcode not in ops.FREE else ""
        # Tags and call paths differ between versions; the line and the op do not.
        return (self.program.place(node), self.label(number)) if name else None


class _Pairing:
    """Pairs the values that differ, from the surest evidence to the weakest."""

    def __init__(self, a: _Graph, b: _Graph) -> None:
        self.a, self.b = a, b
        self.forward = {number: number for number in a.inputs if number in b.inputs}
        self.backward = dict(self.forward)
        self.doubts: dict[Hashable, Match] = {}
        self.fresh: deque[int] = deque()
        self.stalled: deque[int] = deque()

    def run(self) -> None:
        a, b = self.a, self.b
        if len(self.forward) in (len(a.inputs), len(b.inputs)) and len(a.inputs) == len(b.inputs):
            return
        a.index_users()
        b.index_users()
        self.fresh.extend(self.forward)
        self.unique(a.inputs, b.inputs, a.metadata, b.metadata)
        if a.root not in self.forward and b.root not in self.backward:
            self.pair(a.root, b.root, Match.LIKELY if a.label(a.root) == b.label(b.root) else Match.GUESS)
        self.spread()
        self.unique(a.inputs, b.inputs, a.label, b.label)
        self.spread()
        while self.stalled:
            self.step_over_an_edit(self.stalled.popleft())
            self.spread()

    def pair(self, x: int, y: int, how: Match = Match.LIKELY) -> None:
        self.forward[x], self.backward[y], self.doubts[x] = y, x, how
        self.fresh.append(x)

    def unique(
        self,
        xs: Iterable[int],
        ys: Iterable[int],
        key_a: Callable[[int], Hashable],
        key_b: Callable[[int], Hashable],
        how: Match = Match.LIKELY,
    ) -> None:
        """Pairs the unpaired values whose key occurs once on each side."""
        xs = [x for x in xs if x not in self.forward]
        ys = [y for y in ys if y not in self.backward] if xs else []
        if not ys:
            return
        groups: dict[Hashable, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
        for side, numbers, key in ((0, xs, key_a), (1, ys, key_b)):
            for number in numbers:
                groups[key(number)][side].add(number)
        for shared, (own, other) in groups.items():
            if shared is not None and len(own) == len(other) == 1:
                self.pair(own.pop(), other.pop(), how)

    def spread(self) -> None:
        a, b, forward, backward = self.a, self.b, self.forward, self.backward

        def context_a(x: int) -> Hashable:
            return a.label(x), meaning(a.example[x]), tuple([forward.get(source) for source in a.inputs[x]])

        def context_b(y: int) -> Hashable:
            return b.label(y), meaning(b.example[y]), tuple([s if s in backward else None for s in b.inputs[y]])

        while self.fresh:
            x = self.fresh.popleft()
            y = forward[x]
            if len(a.inputs[x]) == len(b.inputs[y]):
                for own, other in zip(a.inputs[x], b.inputs[y], strict=True):
                    if own not in forward and other not in backward and a.label(own) == b.label(other):
                        self.pair(own, other)
            if a.example[x].opcode != "constant":
                self.unique(a.users[x], b.users[y], context_a, context_b)
                self.stalled.append(x)

    def step_over_an_edit(self, x: int) -> None:
        a, b, y = self.a, self.b, self.forward[x]
        for xs, ys in ((a.inputs[x], b.inputs[y]), (a.users[x], b.users[y])):
            self.unique(xs, ys, a.label, b.label)
            self.unique(xs, ys, a.size, b.size, Match.GUESS)

    def origins(self) -> tuple[dict[int, Hashable], dict[int, Hashable]]:
        """What is left over was rewritten. Each such region shares an origin with the one in its place."""
        regions: Groups[tuple[str, int]] = Groups()
        for side, graph, paired in (("a", self.a, self.forward), ("b", self.b, self.backward)):
            for number, inputs in graph.inputs.items():
                if len(paired) == len(graph.inputs) or graph.example[number].opcode in ("constant", "parameter"):
                    continue
                for slot, source in enumerate(inputs):
                    if source in paired or graph.example[source].opcode in ops.FREE:
                        continue
                    if number not in paired:
                        regions.join((side, source), (side, number))
                    else:
                        regions.join((side, source), (f"input {slot}", number if side == "a" else paired[number]))
        of_a: dict[int, Hashable] = {x: x if x in self.forward else regions.find(("a", x)) for x in self.a.inputs}
        of_b: dict[int, Hashable] = {
            y: self.backward[y] if y in self.backward else regions.find(("b", y)) for y in self.b.inputs
        }
        self.doubts |= {origin: Match.GUESS for origin in of_a.values() if isinstance(origin, tuple)}
        return of_a, of_b

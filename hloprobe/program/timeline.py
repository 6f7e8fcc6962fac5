"""What each pass did to a module, from the stages in its dump."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hloprobe.dump.folder import FINAL, FIRST, DumpedModule, Stage
from hloprobe.errors import HloprobeError
from hloprobe.hlo import ops
from hloprobe.hlo.fingerprint import fingerprint
from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.module import Instruction, Module
from hloprobe.program.diff.matching import match
from hloprobe.program.program import Program
from hloprobe.wording import count, some

Selector = Callable[[Program, Instruction], bool]


@dataclass(frozen=True)
class Step:
    name: str
    pipeline: str
    step: int | None
    changed: bool  # Since the stage dumped before it.
    instructions: int
    fusions: int
    instructions_added: int
    fusions_added: int


@dataclass(frozen=True)
class PassEvent:
    step: int | None
    name: str  # Of the pass.
    what: str


def stages(dumped: DumpedModule, problems: list[str]) -> Iterator[tuple[Stage, Module]]:
    for stage in dumped.stages:
        try:
            yield stage, stage.read()
        except HloprobeError as error:
            problems.append(str(error))


def timeline(dumped: DumpedModule, problems: list[str]) -> list[Step]:
    steps: list[Step] = []
    last = None
    for stage, module in stages(dumped, problems):
        state = fingerprint(module), sorted(i.name for i in module.instructions())
        instructions, fusions = module.instruction_count, module.fusion_count
        added = (instructions - steps[-1].instructions, fusions - steps[-1].fusions) if steps else (0, 0)
        changed = last is not None and state != last
        if any(added) or stage.name != "pipeline-start" or not steps:
            steps.append(Step(stage.name, stage.pipeline, stage.step, changed, instructions, fusions, *added))
        last = state
    return steps


def is_pass(name: str) -> bool:
    return name not in (FIRST, FINAL, "pipeline-start")


def follow_name(dumped: DumpedModule, name: str, problems: list[str]) -> list[PassEvent]:
    """The life of one fusion or op: which pass created it, renamed it, fused it or removed it."""
    modules = list(stages(dumped, problems))
    programs = [Program(module) for _, module in modules]
    present = [n for n, (_, module) in enumerate(modules) if any(i.name == name for i in module.instructions())]
    if not present:
        return []
    # Passes rename what they clone, so it is traced by its value from the last stage that has the name.
    anchor = present[-1]
    named = next(i for i in programs[anchor].module.instructions() if i.name == name)
    nodes: dict[int, set[Instruction]] = {anchor: {programs[anchor].flow.node.get(named, named)}}
    for at in [*range(anchor - 1, -1, -1), *range(anchor + 1, len(programs))]:
        known = at + 1 if at < anchor else at - 1
        matching = match(programs[known], programs[at])
        origins = {matching.before[node] for node in nodes[known] if node in matching.before}
        nodes[at] = {node for node, origin in matching.after.items() if origin in origins}
    happenings, last = [], "absent"
    for at, (stage, _) in enumerate(modules):
        own = {i for i in programs[at].module.instructions() if i.name == name and at <= anchor}
        state = _state(programs[at], own if named.opcode in ops.REARRANGING else nodes[at])
        if state != last:
            verb = _verb(last, state, first=at == 0)
            happenings.append(PassEvent(stage.step, stage.name, f"{verb}: {state}" if state != "absent" else verb))
        last = state
    return happenings


def follow(
    dumped: DumpedModule, wrap: Callable[[Module], Program], selected: Selector, problems: list[str]
) -> list[PassEvent]:
    """How the selected ops were computed after each pass that changed that."""
    happenings, last = [], ""
    for stage, module in stages(dumped, problems):
        program = wrap(module)
        own = {op for k in program.kernels for op in k.ops if op.opcode not in ops.FREE and selected(program, op)}
        kinds = sorted({op.opcode for op in own})
        state = f"{count(len(own), 'op')} ({some(kinds, 5)}) {_homes(program, own)}" if own else "no op is left"
        if re.sub(r"`[^`]*`", "", state) != re.sub(r"`[^`]*`", "", last):
            happenings.append(PassEvent(stage.step, stage.name, state))
        last = state
    return happenings


def _state(program: Program, own: set[Instruction]) -> str:
    if not own:
        return "absent"
    kinds = "/".join(sorted({op.opcode for op in own}))
    holders = _holders(program, own)
    if len(holders) == 1 and holders[0].instruction.opcode == "fusion":
        is_root = program.flow.node[holders[0].instruction] in own
        role = "the result of" if is_root else "inside"
        return f"{kinds}, {role} fusion `{holders[0].name}` of {count(len(holders[0].ops), 'op')}"
    return f"{kinds} {_homes(program, own)}"


def _verb(before: str, after: str, first: bool) -> str:
    if before == "absent":
        return "present from the start" if first else "created"
    if after == "absent":
        return "removed"
    if "fusion" in after and "fusion" not in before:
        return "fusion created" if "the result of" in after else "absorbed"
    if "the result of" in before and "the result of" not in after:
        return "absorbed"
    return "renamed" if re.sub(r"`[^`]*`", "", before) == re.sub(r"`[^`]*`", "", after) else "changed"


def _holders(program: Program, own: set[Instruction]) -> list[Kernel]:
    return [kernel for kernel in program.kernels if not own.isdisjoint(kernel.ops)]


def _homes(program: Program, own: set[Instruction]) -> str:
    holders = _holders(program, own)
    fusions = [f"`{k.name}`" for k in holders if k.instruction.opcode == "fusion"]
    if not fusions:
        return "unfused"
    rest = len(holders) - len(fusions)
    return f"in {count(len(fusions), 'fusion')}, {some(fusions, 2)}" + (f", and {rest} unfused" if rest else "")

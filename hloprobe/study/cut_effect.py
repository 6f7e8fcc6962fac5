"""Whether a setting's cuts took effect, by its optimized HLO."""

from collections import Counter
from collections.abc import Iterable

from hloprobe.hlo import ops
from hloprobe.hlo.module import Instruction
from hloprobe.interventions import Cut
from hloprobe.program.program import Program
from hloprobe.run.records import BASELINE
from hloprobe.study.study import Study
from hloprobe.verdicts.outcomes import Outcome


def cut_warning(study: Study, outcome: Outcome) -> str:
    """Says so when a setting's cuts did not take effect."""
    setting = outcome.setting
    if not setting.cuts or not study.records(setting.name):
        return ""
    for record, program in study.programs(setting.name):
        if places := _still_fused(program, [cut for cut in setting.cuts if cut.unit == record.unit]):
            return f"The cut at {places[0]} did not take effect: its value is still fused with a consumer."
    uncut = study.records(setting.control or BASELINE)
    if [r.fingerprint for r in uncut] == [r.fingerprint for r in study.records(setting.name)] or not any(
        comparison.diff.changes for comparison in study.comparisons(setting.name)
    ):
        return "The cut changed no kernel: its value was not fused with a consumer to begin with."
    return ""


def has_same_kernels(study: Study, one: str, other: str) -> bool:
    """Whether two settings' programs have kernels with the same ops and shapes, whatever their source lines."""

    def kernels(setting: str) -> Counter[tuple[str, ...]]:
        programs = (study.untimed(setting, record) for record in study.records(setting))
        every = (step for program in programs for kernel in program.kernels for step in kernel.steps)
        return Counter(
            tuple(sorted(f"{op.opcode} {op.shape.elements}" for op in kernel.ops if op.opcode not in ops.FREE))
            for kernel in every
        )

    return kernels(one) == kernels(other)


def _still_fused(program: Program, cuts: Iterable[Cut]) -> list[str]:
    """The places of cuts whose value shares a kernel with one of its consumers in this optimized program."""
    owner = {op: kernel for kernel in program.kernels if kernel.instruction.opcode == "fusion" for op in kernel.ops}
    failed = []
    for cut in cuts:
        paths, calls = set(cut.ops), tuple(f"{path}/" for path in cut.ops if "/" in path)

        def is_cut(op: Instruction, paths: set[str] = paths, calls: tuple[str, ...] = calls) -> bool:
            path = program.inferred_tags.get(op, "")
            return path in paths or not paths.isdisjoint(path.split("/")) or path.startswith(calls)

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

"""XLA's fusion decisions, with the source lines that they are about."""

from dataclasses import dataclass

from hloprobe.dump import decisions
from hloprobe.dump.decisions import Decision
from hloprobe.hlo import ops
from hloprobe.hlo.files import read_text
from hloprobe.program.timeline import stages
from hloprobe.study.opened_modules import Entry


@dataclass(frozen=True)
class Reason:
    decision: Decision
    op: str
    place: str | None
    consumer_places: tuple[str, ...]


def reasons(entry: Entry) -> list[Reason]:
    """Empty unless the dump has the compiler's account of them."""
    gpu, cpu = entry.dumped.sibling(decisions.GPU_FILE), entry.dumped.sibling(decisions.CPU_FILE)
    found = decisions.from_gpu_dump(read_text(gpu)) if gpu else decisions.from_cpu_log(read_text(cpu)) if cpu else []
    names = {name for decision in found for name in (decision.producer, *decision.consumers)}
    known: dict[str, tuple[str, str | None]] = {}
    for _, module in stages(entry.dumped, []) if found else ():
        program = entry.at(module)
        known |= {
            i.name: (i.opcode, program.place(i))
            for i in module.instructions()
            if i.name in names and i.name not in known
        }
    described = []
    for decision in found:
        op, place = known.get(decision.producer, ("", None))
        consumers = (known.get(name, ("", None))[1] for name in decision.consumers)
        if op not in ops.FREE and not (op == "broadcast" and decision.fused):
            described.append(Reason(decision, op, place, tuple(dict.fromkeys(filter(None, consumers)))))
    return described

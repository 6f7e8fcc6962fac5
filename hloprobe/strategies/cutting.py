"""Makes settings of cuts, with the flags that this compiler needs for a barrier to hold."""

import itertools
from collections.abc import Iterable, Sequence

from hloprobe.analysis.blame.causes import Cause
from hloprobe.analysis.blame.suspects import Suspect, suspects
from hloprobe.analysis.repair.cuts import SourceGraph
from hloprobe.analysis.study import Study
from hloprobe.errors import HloprobeError
from hloprobe.interventions import AnyIntervention, Cut, DisablePasses
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Setting


def requested(run: Measurements, written: str) -> list[Setting]:
    return settings(run, [resolve(run, written)], name=f"cut {written}")


def resolve(run: Measurements, written: str) -> list[Cut]:
    """The cuts that a --cut stands for."""
    graphs = source_graphs(Study(run), BASELINE)
    selected = [(graph, graph.select(written)) for graph in graphs]
    cuts = list(dict.fromkeys(cut for graph, tags in selected for cut in graph.escaping(tags)))
    if not cuts:
        places = dict.fromkeys(g.program.place_of_tag(tag) for g in graphs for tag in g.tags if g.can_cut(tag))
        problem = (
            "computes no value that other ops read"
            if any(tags for _, tags in selected)
            else "is no line, scope or op of the program"
        )
        raise HloprobeError(
            f"--cut {written} {problem}. These lines have ops: {', '.join(list(filter(None, places))[:12])}."
        )
    return cuts


def source_graphs(study: Study, setting: str) -> list[SourceGraph]:
    return [SourceGraph(program, record.unit) for record, program in study.programs(setting)]


def settings(
    run: Measurements, sets: Iterable[Sequence[Cut]], trial: bool = False, name: str | None = None
) -> list[Setting]:
    """One setting for each set of cuts, after the control that has their flags alone."""
    passes = _barrier_needs(run)
    needed: list[AnyIntervention] = [DisablePasses(passes)] if passes else []
    control = Setting.of(*needed) if needed else None
    made: list[Setting] = []
    for cuts in (tuple(sorted(set(given), key=lambda cut: (cut.place, cut.ops, cut.update))) for given in sets):
        known = [*run.header.settings, *made]
        label = unused_name(known, name or _label(cuts))
        fresh = Setting(label, (*cuts, *needed), control.name if control else None, trial)
        made.append(next((setting for setting in known if setting.cuts == cuts), fresh))
    return [control, *made] if control and made else made


def unused_name(known: Sequence[Setting], name: str) -> str:
    taken = {setting.name for setting in known}
    numbered = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(candidate for candidate in numbered if candidate not in taken)


def _label(cuts: Sequence[Cut]) -> str:
    places = " + ".join(dict.fromkeys(cut.short_place for cut in cuts))
    return cuts[0].name if len(cuts) == 1 else f"{len(cuts)} cuts, {places}"


def _barrier_needs(run: Measurements) -> tuple[str, ...]:
    baseline = run.results[BASELINE]
    modules = (run.optimized(BASELINE, record.id) for record in baseline.modules)
    has_loops = any(instruction.opcode == "while" for module in modules for instruction in module.instructions())
    return run.platform.barrier_needs([record.name for record in baseline.passes], has_loops)


def ranked_suspects(study: Study, setting: str) -> list[tuple[float, SourceGraph, Suspect]]:
    """Each with its share of the whole workload, by the profile where there is one."""
    pairs = [(record, SourceGraph(program, record.unit)) for record, program in study.programs(setting)]
    weights = [sum((graph.program.times or {"": 1}).values()) * study.calls(setting, record) for record, graph in pairs]
    ranked = [
        (suspect.share * weight / (sum(weights) or 1), graph, suspect)
        for (_, graph), weight in zip(pairs, weights, strict=True)
        for suspect in suspects(graph.program)
    ]
    return sorted(ranked, key=lambda item: -item[0])


def cuts_for(graph: SourceGraph, suspect: Suspect) -> list[Cut]:
    if suspect.cause is Cause.LOOP_COPY:
        return graph.before_copies(suspect.kernels)
    return graph.after_waste(list(suspect.wasted))

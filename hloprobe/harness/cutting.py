"""Makes settings of cuts, with the flags that this compiler needs for a barrier to hold."""

from collections.abc import Iterable, Sequence

from hloprobe.analysis.blame.causes import Cause
from hloprobe.analysis.blame.suspects import Suspect, suspects
from hloprobe.analysis.repair.cuts import SourceGraph
from hloprobe.analysis.study import Study
from hloprobe.errors import HloprobeError
from hloprobe.harness.lab import Lab
from hloprobe.run.records import BASELINE, Cut, Setting

_EXPANDER, _HOISTING = "cse_barrier_expander", "small-while-loop-hoisting"


def requested(lab: Lab, written: str) -> list[Setting]:
    return settings(lab, [resolve(lab, written)], name=f"cut {written}")


def resolve(lab: Lab, written: str) -> list[Cut]:
    graphs = source_graphs(Study(lab.run), BASELINE)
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


def settings(lab: Lab, sets: Iterable[Sequence[Cut]], trial: bool = False, name: str | None = None) -> list[Setting]:
    """One setting for each set of cuts, after the control that has their flags alone."""
    held = holding_flags(lab)
    control = [Setting(",".join(held), held)] if held else []
    made: list[Setting] = []
    for cuts in (tuple(sorted(set(own), key=lambda cut: (cut.place, cut.ops, cut.update))) for own in sets):
        known = [*lab.run.header.settings, *made]
        setting = next((s for s in known if s.cuts == cuts), None)
        if setting is None:
            places = " + ".join(dict.fromkeys(cut.place.rpartition("/")[2] or cut.place for cut in cuts))
            plain = name or (f"cut {places}" if len(cuts) == 1 else f"{len(cuts)} cuts, {places}")
            taken = sum(s.name == plain or s.name.startswith(f"{plain} (") for s in known)
            own_name = f"{plain} ({taken + 1})" if taken else plain
            setting = Setting(own_name, held, cuts=cuts, control=control[0].name if control else None, trial=trial)
        made.append(setting)
    return control + made if made else []


def holding_flags(lab: Lab) -> tuple[str, ...]:
    """Some CPU compilers drop barriers before they fuse. Keeping them breaks loops, unless hoisting is off too."""
    order = [record.name for record in lab.run.results[BASELINE].passes]
    if lab.platform != "cpu" or _EXPANDER not in order or "fusion" not in order[order.index(_EXPANDER) :]:
        return ()
    modules = (lab.module(BASELINE, record.id) for record in lab.run.results[BASELINE].modules)
    loops = _HOISTING in order and any(i.opcode == "while" for module in modules for i in module.instructions())
    return (_EXPANDER, _HOISTING) if loops else (_EXPANDER,)


def ranked_suspects(study: Study, setting: str) -> list[tuple[float, SourceGraph, Suspect]]:
    """Each with its share of the whole workload, by the profile where there is one."""
    pairs = [(record, SourceGraph(program, record.unit)) for record, program in study.programs(setting)]
    weights = [sum((graph.program.times or {"": 1}).values()) * study.calls(setting, record) for record, graph in pairs]
    found = [
        (suspect.share * weight / (sum(weights) or 1), graph, suspect)
        for (_, graph), weight in zip(pairs, weights, strict=True)
        for suspect in suspects(graph.program)
    ]
    return sorted(found, key=lambda item: -item[0])


def cuts_for(graph: SourceGraph, suspect: Suspect) -> list[Cut]:
    if suspect.cause is Cause.LOOP_COPY:
        return graph.before_copies(suspect.kernels)
    return graph.after_waste(list(suspect.wasted))

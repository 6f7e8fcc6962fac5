"""The cuts that `fix` tries."""

from hloprobe import policy
from hloprobe.analysis.blame.causes import Blamed, Cause
from hloprobe.analysis.blame.culprits import blamed_by
from hloprobe.analysis.repair.cuts import SourceGraph
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.objectives import rough_speedup
from hloprobe.hlo.module import Instruction
from hloprobe.interventions import Cut
from hloprobe.strategies import cutting

# One or more cuts that only make sense together.
Candidate = frozenset[Cut]


def candidates(study: Study, setting: str) -> list[Candidate]:
    """From the waste in this setting's HLO; for the baseline, also from hot kernels and what ablations sped up."""
    proposed: list[Candidate] = []
    explained: set[Instruction] = set()
    for share, graph, suspect in cutting.ranked_suspects(study, setting):
        if share >= policy.FIX_SUSPECT_SHARE and (
            cuts := cutting.cuts_for(graph, suspect)[: policy.MAX_CUTS_A_SUSPECT]
        ):
            proposed += [frozenset(cuts), frozenset(cuts[:1])]
            explained.update(kernel.instruction for kernel in suspect.kernels)
    if study.run.setting(setting).is_baseline:
        graphs = cutting.source_graphs(study, setting)
        proposed += _in_hot_kernels(graphs, explained) + _from_ablations(study, graphs, explained)
    return [candidate for candidate in dict.fromkeys(proposed) if candidate]


def _in_hot_kernels(graphs: list[SourceGraph], explained: set[Instruction]) -> list[Candidate]:
    proposed = []
    for graph in graphs:
        program = graph.program
        hot = policy.HOT_KERNEL_SHARE * sum((program.times or {}).values())
        for kernel in sorted(program.kernels, key=program.seconds, reverse=True)[:3]:
            if kernel.instruction not in explained and program.seconds(kernel) > hot:
                proposed += [frozenset([cut]) for cut in graph.inside(kernel)[:2]]
    return proposed


def _from_ablations(study: Study, graphs: list[SourceGraph], explained: set[Instruction]) -> list[Candidate]:
    proposed = []
    for outcome in study.ranked:
        if outcome.setting.cuts or rough_speedup(outcome) <= policy.WORTH:
            continue
        for culprit in blamed_by(study, outcome):
            if culprit.blamed.kernels[0].instruction not in explained:
                graph = next(g for g in graphs if g.program.module is culprit.comparison.diff.before.program.module)
                proposed.append(_for_culprit(graph, culprit.blamed))
    return proposed


def _for_culprit(graph: SourceGraph, blamed: Blamed) -> Candidate:
    if blamed.cause is Cause.LOOP_COPY:
        return frozenset(graph.before_copies(blamed.kernels))
    if blamed.wasted:
        return frozenset(graph.after_waste(blamed.wasted)[: policy.MAX_CUTS_A_SUSPECT])
    return frozenset(cut for kernel in blamed.kernels[:6] for cut in graph.inside(kernel)[:1])

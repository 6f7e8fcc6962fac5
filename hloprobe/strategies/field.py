"""What `fix` tries, and in which order."""

import itertools

from hloprobe import policy
from hloprobe.analysis.repair import naming
from hloprobe.analysis.repair.candidates import candidates, source_graphs
from hloprobe.analysis.study import Study
from hloprobe.interventions import DisablePasses, Flag
from hloprobe.strategies import cutting, plan
from hloprobe.strategies.context import Context
from hloprobe.strategies.cutting import Parts


def asked_for(study: Study) -> list[Parts]:
    """With --cut, only what the user named is tried."""
    if not (labels := study.run.header.options.cuts):
        return []
    graphs = source_graphs(study)
    return [Parts(naming.resolve(graphs, written)) for written in labels] + _named_flags(study)


def everything(context: Context, study: Study) -> list[Parts]:
    """The best cuts first. Then cuts take turns with the passes and flags that matter most often, and the rest."""
    platform = context.run.platform
    proposed = candidates(study)
    cuts = [Parts(candidate.cuts) for candidate in proposed if candidate.promise >= policy.LIKELY_PROMISE]
    changing = [setting.disabled[0] for setting in plan.ablations(context)]
    likely = [name for name in platform.likely_passes if name in changing]
    first, rest = ([Parts([DisablePasses((name,))]) for name in names] for names in (likely, changing))
    # An unknown flag stops XLA at once, so trying one is also the cheapest way to ask whether it has it.
    flags = [Parts([Flag(known.flag)]) for known in platform.known_flags]
    needs = [Parts(DisablePasses((name,)) for name in study.barrier_needs)] if cuts and study.barrier_needs else []
    turns = itertools.zip_longest(cuts[2:], [*first[:3], *flags, *first[3:], *needs, *rest])
    return list(
        dict.fromkeys(
            [
                *cuts[:2],
                *_named_flags(study),
                *filter(None, itertools.chain(*turns)),
                *(Parts(c.cuts) for c in proposed),
            ]
        )
    )


def _named_flags(study: Study) -> list[Parts]:
    return list(filter(None, map(cutting.parts_of, plan.named_flags(study.run))))

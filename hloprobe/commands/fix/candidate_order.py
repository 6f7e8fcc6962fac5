"""What `fix` tries, and in which order."""

import itertools

from hloprobe import policy
from hloprobe.interventions import DisablePasses, Donate, Flag
from hloprobe.program import cut_labels
from hloprobe.race import cut_settings, plan
from hloprobe.race.context import Context
from hloprobe.race.cut_settings import Parts
from hloprobe.run.arguments import donated_arguments
from hloprobe.run.records import Setting
from hloprobe.study.cut_candidates import candidates, source_graphs
from hloprobe.study.findings.carried import copied_arguments
from hloprobe.study.findings.finding import subjects
from hloprobe.study.opened_modules import open_baseline
from hloprobe.study.study import Study

# Cuts that promise less than this share of the time go after every pass and flag, except the best two.
LIKELY_PROMISE = 0.02


def asked_for(study: Study) -> list[Parts]:
    """With --cut, only what the user named is tried."""
    if not (labels := study.run.header.options.cuts):
        return []
    graphs = source_graphs(study)
    return [Parts(cut_labels.resolve(graphs, written)) for written in labels] + _named_flags(study)


def everything(context: Context, study: Study) -> list[Parts]:
    """The best cuts first. Then cuts take turns with the passes and flags that matter most often, and the rest."""
    proposed = candidates(study)
    cuts = [Parts(candidate.cuts) for candidate in proposed if candidate.promise >= LIKELY_PROMISE]
    first, flags, rest = _passes_and_flags(context)
    needs = [Parts(DisablePasses((name,)) for name in study.barrier_needs)] if cuts and study.barrier_needs else []
    # The estimate is rough, so the best two cuts go before most passes even if it expects nothing of them.
    best = [Parts(candidate.cuts) for candidate in proposed[len(cuts) : 2]]
    turns = itertools.zip_longest(cuts[2:], [*first[:3], *flags, *best, *first[3:], *needs, *rest])
    return list(
        dict.fromkeys(
            [
                *_donations(study),
                *cuts[:2],
                *_named_flags(study),
                *filter(None, itertools.chain(*turns)),
                *(Parts(c.cuts) for c in proposed),
            ]
        )
    )


def passes_and_flags(context: Context) -> list[Parts]:
    return list(dict.fromkeys(itertools.chain(*_passes_and_flags(context))))


def _passes_and_flags(context: Context) -> tuple[list[Parts], list[Parts], list[Parts]]:
    """The passes that matter most often, the known flags, and every pass that changes the program."""
    platform = context.run.platform
    changing = [setting.disabled[0] for setting in plan.ablations(context)]
    likely = [name for name in platform.likely_passes if name in changing]
    first, rest = ([Parts([DisablePasses((name,))]) for name in names] for names in (likely, changing))
    # An unknown flag stops XLA at once, so trying one is also the cheapest way to ask whether it has it.
    return first, [Parts([Flag(known.flag)]) for known in platform.known_flags], rest


def _donations(study: Study) -> list[Parts]:
    """One candidate, of all the arguments that are copied only to be updated."""
    if study.run.captures[0].framework != "jax" or study.run.captures[0].is_torch:
        return []
    is_a_script = study.run.header.source.is_a_script
    wanted = [
        (unit.id, argument)
        for subject in subjects(open_baseline(study), study)
        if (unit := subject.unit)
        for argument, copies in copied_arguments(subject).items()
        if subject.share(copies) * subject.part_of_the_time >= policy.FINDING_SHARE
        if not is_a_script or argument in unit.spare_arguments
    ]
    if not wanted:
        return []
    arguments = tuple(dict.fromkeys(argument for _, argument in wanted))
    # A unit takes part only if it can spare each of them that it has.
    units = (unit for unit in study.run.captures[0].units if unit.id in dict(wanted))
    safe = (
        u.id
        for u in units
        if not is_a_script or set(donated_arguments(u, Setting.of(Donate(arguments)))) <= set(u.spare_arguments)
    )
    return [Parts([Donate(arguments, chosen)])] if (chosen := tuple(safe)) else []


def _named_flags(study: Study) -> list[Parts]:
    return list(filter(None, map(cut_settings.parts_of, plan.named_flags(study.run))))

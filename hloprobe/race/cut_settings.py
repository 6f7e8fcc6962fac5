"""Makes settings of cuts, rewrites, passes and flags, with whatever this compiler needs for a barrier to hold."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hloprobe.interventions import AnyIntervention, Cut, DisablePasses
from hloprobe.program import cut_labels
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import Setting
from hloprobe.study.cut_candidates import source_graphs
from hloprobe.study.study import Study

# What a setting of a search does. Each pass is an intervention of its own here, so that these combine as sets.
Parts = frozenset[AnyIntervention]


def requested(run: Measurements, written: str) -> list[Setting]:
    """The setting of a --cut, after its control."""
    study = Study(run)
    made = setting_of(run, frozenset(cut_labels.resolve(source_graphs(study), written)), study.barrier_needs)
    if made not in run.header.settings:
        made = replace(made, name=unused_name(run.header.settings, f"cut {written.removeprefix('cut ')}"))
    return [*control_of(run, made), made]


def parts_of(setting: Setting) -> Parts | None:
    """None for a setting that does anything else."""
    parts: list[AnyIntervention] = []
    for part in setting.chosen:
        if isinstance(part, DisablePasses):
            parts += (DisablePasses((name,)) for name in part.passes)
        elif part.noun:
            parts.append(part)
        else:
            return None
    return frozenset(parts)


def setting_of(run: Measurements, parts: Parts, barrier_needs: tuple[str, ...], trial: bool = False) -> Setting:
    """The run's own setting with these parts, or else a new one."""
    wanted = unlabelled(parts)
    for setting in run.header.settings:
        if (known := parts_of(setting)) is not None and unlabelled(known) == wanted:
            return setting
    cuts = sorted((p for p in parts if isinstance(p, Cut)), key=lambda cut: (cut.place, cut.ops, cut.update))
    passes = tuple(sorted(name for part in parts if isinstance(part, DisablePasses) for name in part.passes))
    others: list[AnyIntervention] = sorted(
        (p for p in parts if not isinstance(p, Cut | DisablePasses)), key=lambda p: p.name
    )
    if not any(part.needs_barriers for part in parts):
        is_control = passes == tuple(sorted(barrier_needs))
        others[:0] = [DisablePasses(barrier_needs if is_control else passes, is_control)] if passes else []
        return Setting(unused_name(run.header.settings, Setting.of(*others).name), tuple(others), trial=trial)
    needs = tuple(name for name in barrier_needs if name not in passes)
    disabling = [DisablePasses(names, names is needs) for names in (needs, passes) if names]
    uncut = Setting("", (*disabling, *others))
    if not cuts:
        name = Setting.of(*(part for part in disabling if not part.for_barriers), *others).name
        return replace(uncut, name=unused_name(run.header.settings, name), trial=trial)
    names = [f"cut {cut_labels.label_of(cuts)}", *([f"without {','.join(passes)}"] if passes else [])]
    name = unused_name(run.header.settings, ", ".join([*names, *(part.name for part in others)]))
    control = setting_of(run, parts_of(uncut) or frozenset(), barrier_needs).name if uncut.interventions else None
    return Setting(name, (*cuts, *uncut.interventions), control, trial)


def control_of(run: Measurements, setting: Setting) -> list[Setting]:
    """The setting with its flags and no cuts, if it has both."""
    if setting.control is None:
        return []
    known = (other for other in run.header.settings if other.name == setting.control)
    uncut = Setting(setting.control, tuple(part for part in setting.interventions if not isinstance(part, Cut)))
    return [next(known, uncut)]


def planned(run: Measurements, sets: Iterable[Parts], barrier_needs: tuple[str, ...], trial: bool) -> list[Setting]:
    """Adds a setting for each set to the run. One that gets a verdict comes after its control."""
    settings = []
    for parts in sets:
        made = setting_of(run, parts, barrier_needs, trial)
        settings += run.plan([made]) if trial else run.promote([*control_of(run, made), made])
    return list(dict.fromkeys(settings))


def unused_name(known: Sequence[Setting], name: str) -> str:
    taken = {setting.name for setting in known}
    numbered = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
    return next(candidate for candidate in numbered if candidate not in taken)


def unlabelled(parts: Parts) -> Parts:
    return frozenset(part.unlabelled if isinstance(part, Cut) else part for part in parts)

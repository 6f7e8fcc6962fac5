"""What to recommend, from the settings that a run has confirmed."""

from dataclasses import dataclass

from hloprobe import policy
from hloprobe.analysis.blame.culprits import Culprit
from hloprobe.analysis.repair import edits
from hloprobe.analysis.repair.cuts import still_fused
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.interventions import Cut
from hloprobe.run.records import BASELINE


@dataclass(frozen=True)
class Fix:
    module: str
    source: list[str]
    kernels: list[str]
    alone: Outcome | None  # This fix without the others.
    cut: Cut | None = None  # None for any other intervention.
    edit: edits.Edit | None = None


@dataclass(frozen=True)
class Recommendation:
    outcome: Outcome  # All the fixes together.
    fixes: list[Fix]
    patched_files: dict[str, str]
    patched: Outcome | None = None  # A copy of the workload with those files, if one was measured.

    @property
    def patch_falls_short(self) -> bool:
        if self.patched is None:
            return False
        promised = (self.outcome.speedup or 0) ** policy.PATCH_KEEPS
        return self.patched.verdict is not Verdict.FASTER or (self.patched.speedup or 0) < promised


def recommend(study: Study, culprits: list[Culprit]) -> Recommendation | None:
    """None only if no setting is confirmed to be faster."""
    wins = [outcome for outcome in study.ranked if outcome.verdict is Verdict.FASTER]
    if not wins:
        return None
    best = _best([outcome for outcome in wins if not outcome.setting.is_patched] or wins)
    if not best.setting.cuts:
        culprit = next((c for c in culprits if c.setting == best.name), None)
        module = culprit.module if culprit else study.records(BASELINE)[0].name
        fix = Fix(module, culprit.source if culprit else [], culprit.kernels if culprit else [], best)
        return Recommendation(best, [fix], _overlay(study, best))
    fixes = [_fix(study, cut, culprits) for cut in best.setting.cuts]
    patchable = [fix.edit for fix in fixes if fix.edit and fix.edit.patchable]
    if len(patchable) < len(fixes) or study.run.captures[0].framework != "jax":
        return Recommendation(best, fixes, {})
    files = edits.patched(patchable, study.run.sources)
    return Recommendation(best, fixes, files, next((o for o in study.ranked if _overlay(study, o) == files), None))


def _best(wins: list[Outcome]) -> Outcome:
    """The fewest cuts, unless something wider is clearly faster, or the cuts' flags alone are the gain."""

    def owes_it_to_flags(cut: Outcome) -> bool:
        control = next((o for o in wins if o.name == cut.setting.control), None)
        return bool(control and not cut.is_proven_cut and (control.speedup or 0) * policy.WORTH >= (cut.speedup or 0))

    cuts = [outcome for outcome in wins if outcome.setting.cuts and not owes_it_to_flags(outcome)]
    cut = max(cuts, key=lambda o: (o.speedup or 0) / policy.WORTH ** len(o.setting.cuts), default=None)
    other = max((o for o in wins if not o.setting.cuts), key=lambda o: o.speedup or 0, default=None)
    if cut and not (other and (other.speedup or 0) > policy.WORTH * (cut.speedup or 0)):
        return cut
    assert other, "a cut is passed over only for another win"
    return other


def _overlay(study: Study, outcome: Outcome) -> dict[str, str]:
    """The edited files that a setting ran, if it ran any."""
    if not outcome.setting.is_patched:
        return {}
    return dict(study.run.manifest(outcome.setting.capture)["source"].get("overlay", {}))


def cut_warning(study: Study, outcome: Outcome) -> str:
    """Says so when a setting's cuts did not take effect."""
    setting = outcome.setting
    if not setting.cuts or not study.records(setting.name):
        return ""
    for record, program in study.programs(setting.name):
        if places := still_fused(program, [cut for cut in setting.cuts if cut.unit == record.unit]):
            return f"The cut at {places[0]} did not take effect: its value is still fused with a consumer."
    uncut = study.records(setting.control or BASELINE)
    if [r.fingerprint for r in uncut] == [r.fingerprint for r in study.records(setting.name)] or not any(
        comparison.diff.changes for comparison in study.comparisons(setting.name)
    ):
        return "The cut changed no kernel: its value was not fused with a consumer to begin with."
    return ""


def _fix(study: Study, cut: Cut, culprits: list[Culprit]) -> Fix:
    alone = next((o for o in study.outcomes.values() if o.setting.cuts == (cut,)), None)
    record, program = next(pair for pair in study.programs(BASELINE) if pair[0].unit == cut.unit)
    tags = {tag.rpartition("/")[2] for tag in cut.ops} | {
        o for tag in cut.ops for o in program.source_ops(tag)[-1].operands
    }
    blamed = [name for c in culprits if alone and c.setting == alone.name for name in c.kernels]
    holding = [
        k.name
        for k in program.kernels
        if any(tags & {*program.tag(op).split("/"), program.tag(op)} - {""} for op in k.ops)
    ]
    source = list(dict.fromkeys(filter(None, map(program.place_of_tag, cut.ops))))
    return Fix(record.name, source, blamed or holding, alone, cut, edits.edit_for(cut, program, study.run.sources))

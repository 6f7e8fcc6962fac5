"""What to recommend, from the settings that a run has confirmed."""

from dataclasses import dataclass

from hloprobe.analysis.blame.causes import MIN_RATIO
from hloprobe.analysis.repair import edits as source_edits
from hloprobe.analysis.repair.cuts import still_fused
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.run.records import BASELINE, PATCHED, Cut

# Each further cut, and a flag in place of cuts, must be this much faster to be worth its trouble.
WORTH = 1.1


@dataclass(frozen=True)
class Fix:
    module: str
    source: list[str]
    kernels: list[str]
    alone: Outcome | None  # This fix without the others.
    cut: Cut | None = None  # None for a flag.
    edit: source_edits.Edit | None = None


@dataclass(frozen=True)
class Recommendation:
    outcome: Outcome  # All the fixes together.
    fixes: list[Fix]
    patched_files: dict[str, str]


def recommend(study: Study) -> Recommendation | None:
    plain = [o for o in study.ranked if o.setting.capture == 0 and not (o.setting.bind or o.setting.threads)]
    wins = [o for o in plain if o.verdict is Verdict.FASTER and (not o.setting.cuts or study.saved_ms(o.name))]
    explained = {culprit.setting for culprit in study.culprits}
    flags = [o for o in wins if not o.setting.cuts and (o.name in explained or (o.speedup or 0) >= MIN_RATIO)]
    flag = max(flags, key=lambda o: o.speedup or 0, default=None)
    cut = max(
        (o for o in wins if o.setting.cuts), key=lambda o: (o.speedup or 0) / WORTH ** len(o.setting.cuts), default=None
    )
    best = cut if cut and not (flag and (flag.speedup or 0) > WORTH * (cut.speedup or 0)) else flag
    if best is None:
        return None
    if not best.setting.cuts:
        culprit = next((c for c in study.culprits if c.setting == best.name), None)
        module = culprit.module if culprit else study.records(BASELINE)[0].name
        return Recommendation(
            best, [Fix(module, culprit.source if culprit else [], culprit.kernels if culprit else [], best)], {}
        )
    fixes = [_fix(study, one) for one in best.setting.cuts]
    edits = [fix.edit for fix in fixes if fix.edit and fix.edit.patchable]
    whole = len(edits) == len(fixes) and study.run.captures[0].framework == "jax"
    return Recommendation(best, fixes, source_edits.patched(edits, study.run.sources) if whole else {})


def patch_holds(study: Study, advice: Recommendation) -> bool | None:
    """Whether the patched copy was about as fast as the cuts; None if it was not measured."""
    outcome = study.outcomes.get(PATCHED)
    if outcome is None or study.run.manifest(outcome.setting.capture)["source"].get("overlay") != advice.patched_files:
        return None
    return outcome.verdict is Verdict.FASTER and (outcome.speedup or 0) >= (advice.outcome.speedup or 0) ** 0.7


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


def _fix(study: Study, cut: Cut) -> Fix:
    alone = next((o for o in study.outcomes.values() if o.setting.cuts == (cut,)), None)
    record, program = next(pair for pair in study.programs(BASELINE) if pair[0].unit == cut.unit)
    tags = {tag.rpartition("/")[2] for tag in cut.ops} | {
        o for tag in cut.ops for o in program.source_ops(tag)[-1].operands
    }
    blamed = [name for c in study.culprits if alone and c.setting == alone.name for name in c.kernels]
    holding = [
        k.name
        for k in program.kernels
        if any(tags & {*program.tag(op).split("/"), program.tag(op)} - {""} for op in k.ops)
    ]
    source = list(dict.fromkeys(filter(None, map(program.place_of_tag, cut.ops))))
    return Fix(
        record.name, source, blamed or holding, alone, cut, source_edits.edit_for(cut, program, study.run.sources)
    )

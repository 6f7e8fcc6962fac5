"""The answer in words, and every warning with its remedy."""

import json
import re
import shlex

from hloprobe.analysis.dumps import DumpDiff
from hloprobe.analysis.estimates import Estimate, estimate
from hloprobe.analysis.repair import edits as source_edits
from hloprobe.analysis.repair.fixes import Recommendation, patch_holds
from hloprobe.analysis.study import Culprit, Study
from hloprobe.analysis.verdicts.outcomes import NOISY_SPREAD, Outcome, spread
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.analysis.wording import count, duration, lines_text, ratio, some
from hloprobe.report.rows import describe, ranked_changes
from hloprobe.run.records import BASELINE, PATCHED, Setting

_ONE_CORE = (
    " A call this short also varies with the cores that its threads wake on:"
    " use larger inputs, or hold the command to one core with `taskset -c 0`."
)


def headline(study: Study) -> list[str]:
    ranked = [outcome for outcome in study.ranked if outcome.name != PATCHED]
    if study.run.header.compile_only:
        return _estimated(study, ranked)
    if all(outcome.verdict in (Verdict.FAILED, Verdict.TIMEOUT) for outcome in ranked):
        return ["No setting was measured."]
    culprit = study.culprits[0] if study.culprits else None
    if study.run.header.kind == "compare":
        return [_compared(study, ranked[0]), *([regressed(culprit)] if culprit else [])]
    wins = [o for o in ranked if o.verdict is Verdict.FASTER and o.setting.xla]
    if wins:
        culprit = next((c for c in study.culprits if not c.outputs_differ), None)
        first = (
            f"{action(wins[0].setting)} is {speedup(wins[0])} faster than the baseline's"
            f" {duration(_baseline_ms(study))}."
        )
        if culprit is None:
            return [first, "No changed kernel clearly accounts for it, so there is no culprit."]
        same = any(c.setting == wins[0].name and c.overlaps(culprit) for c in study.culprits)
        return [first, regressed(culprit) if same else f"Against `{culprit.setting}`, {regressed(culprit)}"]
    if culprit:
        outcome = study.outcomes[culprit.setting]
        return [
            (
                f"{action(outcome.setting)} is {speedup(outcome)} faster, but it changes the outputs,"
                " so it is not recommended."
            ),
            regressed(culprit),
        ]
    if undecided := [o for o in ranked if o.verdict is Verdict.INCONCLUSIVE]:
        return [
            "No regression was found.",
            f"No setting is shown to be faster, and {count(len(undecided), 'setting')} stayed inconclusive.",
        ]
    return ["Nothing regressed.", "No setting makes XLA's program faster than the baseline."]


def regressed(culprit: Culprit) -> str:
    where = f", at {culprit.source[0]}" if culprit.source else ""
    why = culprit.explanation[0].lower() + culprit.explanation[1:].rstrip(".")
    return f"{some([f'`{name}`' for name in culprit.kernels])} regressed{where}: {why}."


def evidence(culprit: Culprit) -> str:
    if culprit.proof:
        return (
            "Proven: with every fusion pass left on,"
            f" `{culprit.proof.setting}` recovers {culprit.proof.recovered:.0%} of the loss."
        )
    return "Suspected: the profile points here, and no cut has confirmed it."


def action(setting: Setting) -> str:
    if setting.cuts:
        return f"Cutting at {some(list(dict.fromkeys(cut.place for cut in setting.cuts)), 3)}"
    return f"Disabling `{setting.name}`" if setting.name == ",".join(setting.disabled) else f"`{setting.name}`"


def speedup(outcome: Outcome) -> str:
    if outcome.speedup is None:
        return ""
    low, high = outcome.interval or (0, 0)
    return f"{ratio(outcome.speedup)}x" + (f" [{ratio(low)}, {ratio(high)}]" if outcome.interval else "")


def distinct(culprits: list[Culprit]) -> list[tuple[Culprit, list[str]]]:
    """Each culprit once, with the other settings that expose it."""
    groups: list[tuple[Culprit, list[str]]] = []
    for culprit in culprits:
        group = next((g for g in groups if g[0].overlaps(culprit) and g[0].setting != culprit.setting), None)
        if group is None:
            groups.append((culprit, []))
        elif not culprit.outputs_differ and culprit.setting not in group[1]:
            group[1].append(culprit.setting)
    return groups


def warnings(study: Study) -> list[str]:
    run = study.run
    found = list(run.header.notes)
    if not run.header.complete:
        found.append(
            f"This run is unfinished. Finish it with: hloprobe {run.header.kind} {shlex.quote(str(run.path))} --resume"
        )
    if run.damage:
        found.append(
            f"These files are damaged and were left out: {some(run.damage, 3)}. --resume measures their part again."
        )
    if (noise := spread(run)) and noise > NOISY_SPREAD:
        found.append(
            f"This machine is too noisy to judge small differences: ratios vary by {noise:.0%} between rounds, where"
            f" {NOISY_SPREAD:.0%} is the most that can show a 5% effect."
            " Stop other work, or raise --min-effect or --budget." + (_ONE_CORE if _baseline_ms(study) < 0.4 else "")
        )
    timed, profiled = _baseline_ms(study), study.profiled_ms(BASELINE) if study.culprits else None
    if timed and profiled and not 0.6 < profiled / timed < 1.25:
        found.append(
            f"The baseline's kernels add up to {duration(profiled)} under the profiler, against {duration(timed)}"
            " timed without it. Read kernel times as shares; verdicts do not depend on them."
        )
    unsettled = [o for o in study.ranked if o.verdict is Verdict.INCONCLUSIVE and o.timing and o.timing.open]
    if unsettled and run.header.complete and run.header.kind != "fix" and not run.header.options.search:
        more = f"hloprobe {run.header.kind} {shlex.quote(str(run.path))} --resume --budget 120"
        found.append(f"More rounds may settle {count(len(unsettled), 'inconclusive setting')}: {more}")
    if unfinished := [o.name for o in study.ranked if o.result is None and run.header.complete]:
        found.append(f"The budget ran out before {count(len(unfinished), 'setting')} compiled. Add --resume to go on.")
    if (plain := study.outcomes.get("no XLA")) and plain.speedup and plain.verdict in (Verdict.FASTER, Verdict.SLOWER):
        factor, word = (1 / plain.speedup, "faster") if plain.speedup < 1 else (plain.speedup, "slower")
        found.append(f"With XLA this function is {ratio(factor)}x {word} than with TensorFlow's own kernels.")
    if run.header.compile_only and study.ranked:
        found.append(
            "Nothing was timed. XLA's estimates come from the cost model that made these decisions, so weigh them"
            " against the counts read off the HLO, and confirm on the device."
        )
    return found


def advice(study: Study, recommended: Recommendation) -> list[str]:
    """Paragraphs; the lines that start with spaces are code."""
    setting, is_jax = recommended.outcome.setting, study.run.captures[0].framework == "jax"
    barrier = "jax.lax.optimization_barrier" if is_jax else "barrier"
    said = []
    for fix in recommended.fixes:
        if fix.cut and fix.edit and fix.edit.value:
            named = re.fullmatch(r"\w+(, \w+)*", fix.edit.value)
            code = source_edits.statement(fix.edit.value, barrier) if named else f"{barrier}({fix.edit.value})"
            said += [
                (
                    f"In {fix.cut.place.rpartition(':')[0]}, {fix.edit.where},"
                    f" keep `{fix.edit.value}` out of its consumers' fusions:"
                ),
                f"    {code}",
            ]
        elif fix.cut and fix.cut.update:
            said.append(
                f"Put the value read at {fix.cut.place}, and the buffer that it is read from, behind one barrier."
            )
        elif fix.cut:
            said.append(
                f"Put a barrier around the value computed at {fix.cut.place} (source op {some(list(fix.cut.ops), 3)})."
            )
    if setting.cuts and not is_jax:
        said += [
            "TensorFlow's barrier has no gradient, so define it with one:",
            *(f"    {line}" for line in source_edits.TENSORFLOW_BARRIER.splitlines()),
        ]
    if setting.disabled or setting.flags:
        said.append(
            "This version drops barriers before it fuses, unless you also set:"
            if setting.cuts
            else "No cut does as well as a flag. Set:"
        )
        said += _flag_advice(study, setting, is_jax)
    holds = patch_holds(study, recommended)
    if holds is not None:
        result = f"A copy of the source with this edit measured {speedup(study.outcomes[PATCHED]) or 'no speed-up'}"
        said.append(
            f"{result}."
            if holds
            else f"{result}, which falls short, so no patch is offered. Place the barrier by hand."
        )
    return said


def _flag_advice(study: Study, setting: Setting, is_jax: bool) -> list[str]:
    own = [*setting.flags, *([f"--xla_disable_hlo_passes={','.join(setting.disabled)}"] if setting.disabled else [])]
    everywhere = f"    XLA_FLAGS={shlex.quote(' '.join(own))}"
    version = study.run.captures[0].environment.versions.get("jax", "")
    if not is_jax or version.startswith("0.4.") or setting.flags:
        return [everywhere]
    # The option replaces the list from XLA_FLAGS, so it must repeat the user's.
    inherited = re.findall(r"--xla_disable_hlo_passes=([^\s\"']+)", study.run.results[BASELINE].xla_flags)
    options = json.dumps({"xla_disable_hlo_passes": ",".join([*inherited, *setting.disabled])})
    return [
        f"    jax.jit(fn, compiler_options={options})",
        "That affects this function alone. For the whole process:",
        everywhere,
    ]


def diff_headline(found: DumpDiff) -> list[str]:
    changed = [comparison for comparison in found.comparisons if comparison.diff.changes]
    if not changed:
        return ["No kernel changed." if found.comparisons else "No module is on both sides."]
    total = sum(len(comparison.diff.changes) for comparison in changed)
    first = f"{count(total, 'change')} in {len(changed)} of {count(len(found.comparisons), 'module')}."
    if found.culprits:
        slower = found.before if found.culprits[0].slower_is_before else found.after
        return [first, f"In {slower.label}, {regressed(found.culprits[0])}"]
    if any(c.diff.before.program.times and c.diff.after.program.times for c in changed):
        return [first, "By the profiles, no change costs enough to be a culprit."]
    return [first, "Without a profile of each side nothing was measured, so there is no culprit."]


def estimates_compared(before: Estimate | None, after: Estimate | None) -> float | None:
    """How many times longer `after` is estimated to take, where both estimates cover every kernel."""
    comparable = before and after and before.complete and after.complete and before.unit == after.unit
    return after.value / before.value if comparable and before and after and before.value else None


def _estimated(study: Study, ranked: list[Outcome]) -> list[str]:
    device = study.environment.device if study.environment else "another device"
    changed = [
        o for o in ranked if o.verdict is Verdict.ESTIMATED and any(c.diff.changes for c in study.comparisons(o.name))
    ]
    if not changed:
        return [f"Compiled for {device}, and not timed.", "No setting changes its kernels."]
    base = study.signals(BASELINE)
    # The setting that spares the most repeated work is the one to try on the device first.
    outcome = min(
        changed,
        key=lambda o: (
            min(study.signals(o.name).op_evaluations * 1.25, base.op_evaluations),
            -abs(study.signals(o.name).kernels - base.kernels),
        ),
    )
    own = study.signals(outcome.name)
    said = [
        f"{action(outcome.setting)} turns {count(base.fusions, 'fusion')} into {own.fusions} on {device} (not timed)."
    ]
    for comparison in study.comparisons(outcome.name):
        if change := next((change for change in ranked_changes(comparison) if change.shared), None):
            lines = dict.fromkeys(p for kernel in change.shared for p in comparison.diff.after.program.places(kernel))
            producers = some([f"`{kernel.name}`" for kernel in change.shared])
            where = f" ({lines_text(list(lines))})" if lines else ""
            said.append(
                f"The baseline duplicates the producer {producers}{where} into"
                f" {count(len(change.repeating), 'consumer')}."
            )
            break
    if base.op_evaluations > 1.25 * own.op_evaluations:
        said.append(
            f"By the HLO, the baseline evaluates {ratio(base.op_evaluations / max(own.op_evaluations, 1))}"
            " times as many ops."
        )
    before, after = (
        estimate(k for _, p in study.programs(name) for k in p.kernels) for name in (BASELINE, outcome.name)
    )
    if factor := estimates_compared(before, after):
        subject = "the pass" if outcome.setting.disabled and not outcome.setting.cuts else "the baseline's choice"
        opinion = "helps" if factor > 1.05 else "hurts" if factor < 1 / 1.05 else "makes no difference"
        said.append(
            f"XLA estimates {before} for the baseline against {after}, so by that estimate {subject} {opinion}."
        )
    elif len(said) == 1:
        said += [
            f"{describe(change)}." for c in study.comparisons(outcome.name)[:1] for change in ranked_changes(c)[:1]
        ]
    return said


def _compared(study: Study, outcome: Outcome) -> str:
    old, new = (versions(study, number) for number in (0, outcome.setting.capture))
    verdict = outcome.timing.verdict if outcome.timing else outcome.verdict
    if verdict in (Verdict.FASTER, Verdict.SLOWER) and outcome.speedup:
        factor = ratio(max(outcome.speedup, 1 / outcome.speedup))
        times = f"{duration(outcome.ms or 0)} against {duration(_baseline_ms(study))}"
        differs = ", and its outputs differ" if outcome.verdict is Verdict.DIFFERS else ""
        return f"{new} is {factor}x {verdict} than {old}, {times}{differs}."
    return f"{new} against {old}: {outcome.verdict}."


def versions(study: Study, capture: int = 0) -> str:
    found = study.run.captures.get(capture)
    return " ".join(next(iter(found.environment.versions.items()))) if found else "an unknown version"


def _baseline_ms(study: Study) -> float:
    return (study.baseline.ms if study.baseline else None) or 0.0

"""How to get a fix's gain, in words and code."""

import re

from hloprobe.analysis.repair import edits
from hloprobe.analysis.repair.fixes import Fix, Recommendation
from hloprobe.analysis.study import Study
from hloprobe.interventions import Audience, Cut, DisablePasses, Flag
from hloprobe.interventions.base import DISABLE_FLAG
from hloprobe.report.phrases import speedup, versions
from hloprobe.run.records import BASELINE


def advice(study: Study, recommended: Recommendation) -> list[str]:
    """Paragraphs; the lines that start with spaces are code."""
    setting, is_jax = recommended.outcome.setting, study.run.captures[0].framework == "jax"
    audience = _audience(study)
    said = [line for fix in recommended.fixes if fix.cut for line in _edit(fix, fix.cut, is_jax, audience)]
    if setting.cuts and not is_jax:
        said.append("TensorFlow's barrier has no gradient, so define it with one:")
        said += (f"    {line}" for line in edits.TENSORFLOW_BARRIER.splitlines())
    others = [intervention for intervention in setting.interventions if not isinstance(intervention, Cut)]
    if setting.cuts and others:
        said.append(f"{versions(study)} drops barriers before it fuses, unless you also set:")
    elif others and isinstance(others[0], DisablePasses | Flag):
        said.append("No cut does as well as a flag. Set:")
    if len(setting.flags) + bool(setting.disabled) > 1:  # A second XLA_FLAGS would replace the first.
        said.append(f"    {setting.recipe.flag_variables}")
    else:
        said += (line for intervention in others for line in intervention.advice(audience))
    if patched := recommended.patched:
        result = f"A copy of the source with this edit measured {speedup(patched) or 'no speed-up'}"
        shortfall = ", which falls short, so no patch is offered. Place the barrier by hand"
        said.append(f"{result}{shortfall if recommended.patch_falls_short else ''}.")
    return said


def _edit(fix: Fix, cut: Cut, is_jax: bool, audience: Audience) -> list[str]:
    if not (fix.edit and fix.edit.value):
        return cut.advice(audience)
    value, barrier = fix.edit.value, "jax.lax.optimization_barrier" if is_jax else "barrier"
    code = edits.statement(value, barrier) if re.fullmatch(r"\w+(, \w+)*", value) else f"{barrier}({value})"
    file = cut.place.rpartition(":")[0]
    return [f"In {file}, {fix.edit.where}, keep `{value}` out of its consumers' fusions:", f"    {code}"]


def _audience(study: Study) -> Audience:
    capture = study.run.captures[0]
    has_options = capture.framework == "jax" and not capture.environment.versions["jax"].startswith("0.4.")
    inherited = re.findall(rf"{DISABLE_FLAG}=([^\s\"']+)", study.run.results[BASELINE].xla_flags)
    return Audience(has_options, tuple(inherited))

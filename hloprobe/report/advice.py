"""How to get a fix's gain, in words and code."""

import re

from hloprobe.analysis.answer import Answer
from hloprobe.analysis.repair import barriers, patch_files
from hloprobe.analysis.repair.edits import Edit
from hloprobe.analysis.repair.fixes import Fix, Recommendation
from hloprobe.analysis.repair.naming import Direction
from hloprobe.analysis.repair.options import already_disabled, has_compiler_options
from hloprobe.analysis.study import Study
from hloprobe.interventions import Audience, Cut, DisablePasses, Donate, Flag
from hloprobe.report.phrases import action, speedup, versions

# Of a patch, as it is shown. The file has git's usual three.
_CONTEXT_LINES = 1


def advice(study: Study, recommended: Recommendation) -> list[str]:
    """Paragraphs; those that start with spaces are code."""
    if not recommended.patched_files:
        return _by_hand(study, recommended)
    run, setting = study.run, recommended.outcome.setting
    said = [sentence for fix in recommended.fixes for sentence in _what(fix)]
    said += (f"{part.action} saves a copy. {part.caution}" for part in setting.chosen if isinstance(part, Donate))
    if others := [part for part in setting.chosen if not isinstance(part, Cut | Donate)]:
        changes = (
            f"without `{part.name}`" if isinstance(part, DisablePasses) else f"with `{part.name}`" for part in others
        )
        said.append(f"Compile it {' and '.join(changes)}.{_why_not_a_cut(recommended)}")
    if setting.chosen != setting.interventions:
        said.append(f"{versions(study)} drops barriers before it fuses, so the patch also disables the pass that does.")
    shown = patch_files.patch(run, recommended.patched_files, _CONTEXT_LINES, is_shown=True)
    said.append("\n".join(f"    {line}" for line in shown.decode().splitlines()))
    if (patched := recommended.patched) is None:
        how = " --rerun measures it, by running the script again." if run.header.source["kind"] == "script" else ""
        return [*said, f"The gain is that of the experiment `{setting.name}`; the edit was not measured.{how}"]
    if patched.setting.disabled:  # Format 1 left the flags out of the patch.
        said += ["Also set:", f"    {patched.setting.recipe.flag_variables}"]
    outputs = (
        "It gives the same outputs" if patched.result and patched.result.outputs else "Its outputs were not compared"
    )
    if patched.accuracy:
        outputs = patched.message.removesuffix(".")
    return [*said, f"The figure was measured on a copy of the source with this patch. {outputs}."]


def withdrawals(answer: Answer) -> list[str]:
    """Why each confirmed win whose patch did not hold has none, unless something better was found."""
    said, promised = [], (answer.fix.promised.speedup or 1) if answer.fix else 1
    for win, copy in answer.withdrawn:
        is_the_fix = answer.fix is not None and answer.fix.outcome is win
        if is_the_fix or (win.speedup or 0) > promised:
            why = f"measured {speedup(copy)}." if copy.is_usable else f"cannot be used. {copy.message}"
            result = "has no patch" if is_the_fix else "is not advised"
            said.append(f"{action(win.setting)} {result}: a copy of the source with that edit {why}")
    return said


def _what(fix: Fix) -> list[str]:
    said = [_sentence(fix.cut, edit) + "." for edit in fix.edits] if fix.cut else []
    if said and fix.library:
        said.append(f"The value is made inside {fix.library}, so this is the nearest place in your own code.")
    return said


def _sentence(cut: Cut, edit: Edit) -> str:
    value = " ".join(edit.value.split())
    held = {
        Direction.BOTH: f"`{value}`",
        Direction.FORWARD: f"`{value}`, but not its gradient,",
        Direction.BACKWARD: f"the gradient of `{value}`",
    }[edit.direction]
    return f"In {cut.place.rpartition(':')[0]}, {edit.where}, keep {held} out of its consumers' fusions"


def _why_not_a_cut(recommended: Recommendation) -> str:
    library = next((fix.library for fix in recommended.fixes if not fix.cut), None)
    if library:
        return f" Its slow kernels come from inside {library}, where a patch of your code cannot place a barrier."
    return "" if recommended.outcome.setting.cuts else " No cut that was tried does as well."


def _by_hand(study: Study, recommended: Recommendation) -> list[str]:
    """For TensorFlow, HLO files, and whatever no patch could be written for."""
    setting, capture = recommended.outcome.setting, study.run.captures[0]
    is_jax = capture.framework == "jax"
    audience = Audience(has_compiler_options(study.run), already_disabled(study.run))
    said = [line for fix in recommended.fixes if fix.cut for line in _edit(fix, fix.cut, is_jax, audience)]
    files = [text for text in study.run.sources.values() if is_jax and any(fix.edits for fix in recommended.fixes)]
    if not all(re.search(r"^import jax\b(?![\w.]* as )", text, re.M) for text in files):
        said.append("That needs `import jax`.")
    if setting.cuts and not is_jax:
        said.append("TensorFlow's barrier has no gradient, so define it with one:")
        said.append("\n".join(f"    {line}" for line in barriers.TENSORFLOW_BARRIER.splitlines()))
    others = [intervention for intervention in setting.interventions if not isinstance(intervention, Cut)]
    if setting.chosen != setting.interventions:
        said.append(f"{versions(study)} drops barriers before it fuses, unless you also set:")
    elif others and isinstance(others[0], DisablePasses | Flag):
        said.append("Also set:" if setting.cuts else f"{_why_not_a_cut(recommended).strip()} Set:")
    if len(others) > 1 and all(isinstance(other, DisablePasses | Flag) for other in others):
        return [*said, f"    {setting.recipe.flag_variables}"]  # A second XLA_FLAGS would replace the first.
    return said + [line for intervention in others for line in intervention.advice(audience)]


def _edit(fix: Fix, cut: Cut, is_jax: bool, audience: Audience) -> list[str]:
    said, barrier = [], "jax.lax.optimization_barrier" if is_jax else "barrier"
    for edit in fix.edits:
        is_names = re.fullmatch(r"\w+(, \w+)*", edit.value)
        code = barriers.statement(edit.value, barrier) if is_names else f"{barrier}({edit.value})"
        said += [f"{_sentence(cut, edit)}:", f"    {code}"]
    return said or cut.advice(audience)

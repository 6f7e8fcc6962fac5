"""What `fix --objective memory` found."""

from hloprobe.commands.fix import advice
from hloprobe.commands.fix.memory_search import MAX_SLOWDOWN, WORTH_TO_FIT, is_a_candidate, is_acceptable, peak_bytes
from hloprobe.commands.fix.recommendation import Recommendation, recommendation_of
from hloprobe.commands.paragraphs import source_lines
from hloprobe.platforms import offline
from hloprobe.render.blocks import Answer, Block, Paragraph
from hloprobe.run.records import BASELINE
from hloprobe.study import phrases
from hloprobe.study.profile_rows import held_together, memory_row
from hloprobe.study.rows import Row
from hloprobe.study.study import Study
from hloprobe.study.summary import Summary
from hloprobe.verdicts.outcomes import Outcome
from hloprobe.wording import change, ratio, size

# Of a GPU's memory, JAX takes this share unless it is told otherwise. https://docs.jax.dev/en/latest/gpu_memory_allocation.html
_PREALLOCATED = 0.75
_NOT_RUN = "These are the compiler's counts. Nothing was run, so speed and outputs were not checked."
_COSTS_TIME = " A loop or a checkpoint usually costs time."


def recommend(study: Study) -> Recommendation | None:
    """Returns the usable patch with the smallest peak, if that is below the baseline's."""
    offers = [outcome for outcome in study.ranked if _can_be_offered(study, outcome)]
    peaks = {outcome.name: peak for outcome in offers if (peak := peak_bytes(study, outcome.name))}
    name = min(peaks, key=peaks.__getitem__, default=None)
    if name is None or WORTH_TO_FIT * peaks[name] >= (peak_bytes(study, BASELINE) or 0):
        return None
    best = study.outcomes[name]
    if best.setting.is_patched:
        return recommendation_of(study, study.outcomes[best.setting.patch_of], best, [])
    return recommendation_of(study, best, None, [])


def record(study: Study, fix: Recommendation | None) -> Row:
    before, room = peak_bytes(study, BASELINE), offline.memory_bytes(study.run.header.source.target)
    after = peak_bytes(study, fix.promised.name) if fix else before
    return {"before_bytes": before, "after_bytes": after, "fits": after <= room if room and after else None}


def answer(summary: Summary, fix: Recommendation | None, has_a_patch: bool) -> Answer:
    study = summary.study
    before, after, _ = record(study, fix).values()
    if not before:
        return Answer("No patch. The compiler gave no count of this program's memory.")
    tried = advice.tried(study, is_a_candidate)
    if fix is None:
        lead = f"No patch. Nothing that was tried saves enough of its peak of {size(before)} at an acceptable speed."
        lead += _fit(study, before, after)
        said = [tried, *_too_slow(study, after), *advice.untried_edits(study, for_memory=True)]
        return Answer(lead, [said, _largest_holder(summary)])
    saving = f"{ratio(before / after)}x less memory ({size(before)} to {size(after)} at the peak)"
    if study.run.has_device:
        effect, unchecked = f", {phrases.outputs_of(fix.promised)}. Speed: {phrases.result(fix.promised)}.", []
    else:
        effect, unchecked = ".", [_NOT_RUN + _COSTS_TIME * bool(fix.source_edits)]
    body: list[Paragraph] = [
        [*advice.edited_lines(study, fix), *_rewritten_lines(study, fix), *advice.remedy(study, fix)],
        advice.edit(study, fix),
        [*advice.caveats(study, fix), *unchecked, *_too_slow(study, after), *advice.untried_edits(study, True)],
    ]
    lead = f"{'Patch' if has_a_patch else 'Fix'}: {saving}{effect}{_fit(study, before, after)}"
    return Answer(lead, body, [[tried]])


def _can_be_offered(study: Study, outcome: Outcome) -> bool:
    original = study.run.setting(outcome.setting.patch_of or outcome.name)
    if outcome.setting.edits or original.recipe.donated:
        return outcome.is_usable
    return is_a_candidate(original) and is_acceptable(outcome)  # A sweep may have timed a slow rewrite.


def _rewritten_lines(study: Study, fix: Recommendation) -> list[Block]:
    said: list[Block] = []
    for match in fix.rewrites:
        if match.rule.is_general:
            said.append(match.sentence)
        else:  # Its usual sentence is about time.
            said += source_lines(study, match.places[:1])
            said.append(f"The patch computes this {match.rule.subject} {match.rule.method}.")
    return said


def _fit(study: Study, before: int, after: int) -> str:
    target = study.run.header.source.target
    if not (target and (room := offline.memory_bytes(target))):
        return ""
    device = f"the {room >> 30} GiB of one {target['name']}"
    if after > room:
        return f" It {'still ' * (after < before)}does not fit in {device}."
    if after < before <= _PREALLOCATED * room:
        return f" It fits in {device} without the patch too."
    needs_more = target["platform"] == "cuda" and after > _PREALLOCATED * room
    how = f", with XLA_PYTHON_CLIENT_MEM_FRACTION above {after / room:.2f}" if needs_more else ""
    return f" It {'now ' * (before > room)}fits in {device}{how}."


def _too_slow(study: Study, after: int) -> list[str]:
    """Names the change that would save the most, if only its speed speaks against it."""
    slow = (o for o in study.outcomes.values() if is_a_candidate(o.setting) and o.is_usable and not is_acceptable(o))
    peak, name = min(((peak_bytes(study, o.name) or after, o.name) for o in slow), default=(after, ""))
    if peak >= after:
        return []
    return [
        f"With {name} it needs {size(peak)}, but it looked {change(study.outcomes[name].speedup or 1)}, where a patch"
        f" may be {MAX_SLOWDOWN}x slower."
    ]


def _largest_holder(summary: Summary) -> list[Block]:
    memory = memory_row(summary.breakdown) if summary.breakdown else None
    if not (memory and memory["buffers"]):
        return []
    held, what, source = held_together(memory)[0]
    return [*source_lines(summary.study, source), f"The most is held by {what}: {size(held)}."]

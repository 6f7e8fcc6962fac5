"""The top of a run's page: the answer, and what to do about it."""

import base64
from dataclasses import dataclass, field

from hloprobe.analysis.answer import Answer, Step
from hloprobe.analysis.repair import patch_files
from hloprobe.analysis.repair.fixes import Recommendation
from hloprobe.analysis.repair.options import already_disabled, has_compiler_options
from hloprobe.analysis.verdicts.clocks import Clock
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.wording import duration, ratio, some
from hloprobe.interventions import Audience, DisablePasses, Flag
from hloprobe.report import phrases
from hloprobe.report.advice import withdrawals
from hloprobe.report.headline import findings, headline, of_the_result, remainders
from hloprobe.report.rows import Row
from hloprobe.report.run_documents import patch

_PURPOSES = {
    Step.FINISH: "Finish the run",
    Step.TIME_LONGER: "Time it for longer, to narrow the intervals",
    Step.FIX: "Search for a small edit with that gain, and get it as a measured patch",
    Step.REPORT_TO_XLA: "Write a small reproducer for XLA's maintainers",
    Step.SEE_CHANGES: "See how the kernels differ",
    Step.SEE_KERNELS: "See where the time goes",
    Step.SWEEP: "Find out whether a compiler pass slows it down",
    Step.NUMERICS: "Find the op that makes the NaN",
    Step.TAP: "Save that line's values",
    Step.FIX_THE_RELEASE: "Get a patch for the first slow release",
}


@dataclass
class FirstScreen:
    sentences: list[str]  # The first is the page's title.
    steps: list[str] = field(default_factory=list)  # Paragraphs; those that start with spaces are code to copy.
    patch_link: str | None = None


def first_screen(answer: Answer, document: Row, with_source: bool) -> FirstScreen:
    if answer.fix and answer.fix.promised.speedup:
        return _of_a_fix(answer, answer.fix, document, with_source)
    sentences = headline(answer) + remainders(answer) + withdrawals(answer) + findings(answer)
    is_a_sweep = answer.wins and answer.study.run.header.kind == "sweep"
    before, after = _about_the_win(answer, answer.wins[0]) if is_a_sweep else ([], [])
    return FirstScreen(sentences, [*before, *_next(answer, document), *after])


def _next(answer: Answer, document: Row) -> list[str]:
    purpose = _PURPOSES.get(answer.next_step, "Next")
    if answer.next_step is Step.FIX and not answer.wins:
        purpose = "Search for a small edit that makes it faster, and get it as a measured patch"
    return [f"{purpose}:", f"    {document['next']}"]


def _of_a_fix(answer: Answer, fix: Recommendation, document: Row, with_source: bool) -> FirstScreen:
    """Its one figure is the one that is promised."""
    promised, baseline = fix.promised, answer.study.baseline
    assert baseline and promised.speedup
    times = (promised.device_ms, baseline.device_ms) if promised.clock is Clock.DEVICE else (promised.ms, baseline.ms)
    after, before = (duration(ms or 0) for ms in times)
    subject = "This patch makes" if fix.patched_files else "This change makes"
    where = " on the device" if promised.clock is Clock.DEVICE else ""
    title = f"{subject} it {ratio(promised.speedup)}x faster{where}: {after} in place of {before}."
    low, high = promised.interval or (promised.speedup, promised.speedup)
    sure = f"The speed-up lies between {ratio(low)}x and {ratio(high)}x, with 95% confidence. {_outputs(promised)}"
    blamed = [phrases.regressed(culprit) for culprit in answer.culprits[:1]]
    screen = FirstScreen([*of_the_result(answer), title, sure, *blamed, *withdrawals(answer), *findings(answer)])
    if not with_source:
        screen.steps = [f"It is a {one['kind']}, for {some(one['source'], 3)}." for one in document["fixes"]]
        flags = fix.outcome.setting.recipe.flag_variables
        screen.steps += ["The edit is left out with the source.", *(["It needs:", f"    {flags}"] if flags else [])]
    elif data := patch(answer):
        root = patch_files.root(answer.study.run, fix.patched_files)
        where = "the folder where hloprobe ran" if root == answer.study.run.header.directory else f"`{root}`"
        screen.steps = [*document["advice"], f"Save it as fix.patch in {where}, and apply it there:"]
        screen.steps.append("    git apply fix.patch")
        screen.patch_link = f"data:text/x-diff;base64,{base64.b64encode(data).decode()}"
    else:
        screen.steps = document["advice"] + _next(answer, document)
    return screen


def _about_the_win(answer: Answer, win: Outcome) -> tuple[list[str], list[str]]:
    """What goes before the next step, and what goes after it."""
    run, setting = answer.study.run, win.setting
    if setting.cuts:
        return [_outputs(win)], []
    if all(isinstance(part, DisablePasses | Flag) for part in setting.interventions):
        how = [f"    {setting.recipe.flag_variables}"]
    else:
        audience = Audience(has_compiler_options(run), already_disabled(run))
        how = [line for part in setting.interventions for line in part.advice(audience)]
    if setting.is_ablation and any(culprit.setting == win.name for culprit in answer.culprits):
        said = "Turning that pass off is a diagnosis, not advice: it also changes the kernels that are fine."
        return [f"{said} {_outputs(win)}"], ["Until then, this gives the measured gain:", *how]
    return [f"You can use that setting as it is. {_outputs(win)}", *how], []


def _outputs(outcome: Outcome) -> str:
    if not (outcome.result and outcome.result.outputs):
        return "The outputs could not be compared."
    if outcome.accuracy:
        return "The outputs were checked: they differ, but only as rounding makes them."
    return "The outputs were checked, and agree with the original's."

"""The answer in words: what was found or, if nothing was, what was tried and what is still possible."""

import math
import shlex

from hloprobe.analysis.answer import Answer, Step
from hloprobe.analysis.repair import patch_files
from hloprobe.analysis.verdicts.clocks import Clock
from hloprobe.analysis.verdicts.coverage import Coverage
from hloprobe.analysis.verdicts.numerics import Diagnosis, Kind, Side
from hloprobe.analysis.verdicts.objectives import Gain, parts
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.analysis.wording import count, duration, ratio, size, some
from hloprobe.report import numerics
from hloprobe.report.estimated import estimated
from hloprobe.report.phrases import action, label, regressed, speedup, times, versions
from hloprobe.report.profile_documents import profile_headline
from hloprobe.run.records import BASELINE, Objective

_BETTER = {
    Objective.TIME: "faster",
    Objective.COMPILE_TIME: "faster to compile",
    Objective.MEMORY: "smaller in temporaries",
}


def headline(answer: Answer, with_culprit: bool = True) -> list[str]:
    """The most important sentence first. A wrong result comes before any speed."""
    if answer.study.run.header.kind == "numerics":
        return numerics.sentences(answer.diagnoses[0]) if answer.diagnoses else ["Nothing was examined."]
    return of_the_result(answer) + _of_speed(answer, with_culprit)


def of_the_result(answer: Answer) -> list[str]:
    """What is wrong with the baseline's outputs, if anything is."""
    if answer.diagnoses and _is_wrong(answer.diagnoses[0]):
        first, *rest = numerics.sentences(answer.diagnoses[0])
        return [f"The baseline is wrong. {first}", *rest]
    if answer.all_nan:
        return [
            f"The baseline's {answer.all_nan} is all NaN, so that output checks nothing, and its times may mislead."
        ]
    return []


def _is_wrong(diagnosis: Diagnosis) -> bool:
    return (
        diagnosis.kind in (Kind.MISCOMPILED, Kind.NOT_FINITE)
        and not diagnosis.also_possible
        and diagnosis.side is not Side.REFERENCE
    )


def _of_speed(answer: Answer, with_culprit: bool) -> list[str]:
    study = answer.study
    if study.run.header.kind == "profile" and answer.breakdown:
        return profile_headline(answer.breakdown)
    gains = [_gain(answer, gain) for gain in answer.other_gains]
    if study.run.header.compile_only:
        return estimated(study) + gains
    if all(standing.coverage is Coverage.FAILED for standing in answer.standings):
        return ["No setting was measured."]
    if study.run.header.kind == "compare":
        return [_compared(answer), *bisection(answer), *(map(regressed, answer.culprits[:1]) if with_culprit else ())]
    said = [sentence for outcome in answer.wins for sentence in (_win(answer, outcome), *_accuracy(outcome))]
    if win := answer.unconfirmed_win:
        rounds = count(len(win.log_ratios), "round")
        said.append(f"{action(win.setting)} looks {speedup(win)} faster after {rounds}, but that is unconfirmed.")
    if win := answer.win_with_other_outputs:
        said.append(
            f"{action(win.setting)} is {speedup(win)} faster, but it changes the outputs, so it is not recommended."
        )
    said += _culprit(answer, with_culprit)
    if answer.wins:
        return said + gains + _left_out(answer)
    bound = _bound(answer, after_a_finding=bool(said or gains))
    return said + gains + bound + _left_out(answer)


def findings(answer: Answer) -> list[str]:
    """What --search found, and how the baseline compares with its ops run one by one."""
    said, tried = [], count(combinations_tried(answer), "combination")
    if best := answer.best_searched:
        is_in_headline = any(gain.outcome is best.outcome for gain in answer.other_gains)
        price = "" if is_in_headline else _its_price(best.outcome)
        said.append(
            f"Best, after {tried}: `{best.outcome.name}`,"
            f" {times(best.factor, best.interval)} {_BETTER[best.objective]}.{price}"
        )
    elif answer.study.run.header.options.search:
        better = _BETTER[answer.study.run.header.options.objective]
        said.append(f"The search tried {tried}, and confirmed no set of passes and flags to be {better}.")
    if answer.diagnoses and answer.study.run.header.kind != "numerics" and not _is_wrong(answer.diagnoses[0]):
        said.append(" ".join(numerics.sentences(answer.diagnoses[0])))
    if answer.output_changes == []:
        said.append("No pass changes the outputs by more than the tolerance, or than rounding does.")
    return said


def combinations_tried(answer: Answer) -> int:
    run = answer.study.run
    return sum(parts(setting) > 1 and setting.name in run.results for setting in run.header.settings)


def next_command(answer: Answer) -> str:
    run = answer.study.run
    path, step = shlex.quote(str(run.path)), answer.next_step
    if step is Step.TAP:
        return f"hloprobe numerics {path} --tap {shlex.quote(answer.diagnoses[0].source[0])}"
    if step is Step.APPLY_PATCH and answer.fix:
        return patch_files.apply_command(run, answer.fix.patched_files, run.path / "fix.patch")
    if step is Step.SEE_CHANGES:
        changed = (
            o for o in answer.study.ranked if o.result and o.result.modules and o.verdict is not Verdict.IDENTICAL
        )
        if outcome := answer.fix.outcome if answer.fix else next(changed, None):
            return f"hloprobe diff {path} {shlex.quote(f'{run.path}:{outcome.name}')}"
    return {
        Step.FINISH: f"hloprobe {run.header.kind} {path} --resume",
        Step.TIME_LONGER: f"hloprobe {run.header.kind} {path} --resume --budget 120",
        Step.FIX: f"hloprobe fix {path}",
        Step.NUMERICS: f"hloprobe numerics {path}",
        Step.FIX_THE_RELEASE: f"hloprobe fix {shlex.quote(str(run.path / 'undoing'))}",
        Step.SWEEP: f"hloprobe sweep {path}",
        Step.REPORT_TO_XLA: f"hloprobe repro {path} -o repro",
    }.get(step, f"hloprobe profile {path}")


def _win(answer: Answer, outcome: Outcome) -> str:
    baseline, subject = answer.study.outcomes[BASELINE], f"{action(outcome.setting)} is {speedup(outcome)} faster"
    wall, device = (duration(ms or 0) for ms in (baseline.ms, baseline.device_ms))
    if outcome.clock is Clock.DEVICE:
        by_wall = f"by the wall, {duration(outcome.ms or 0)} against {wall}"
        return f"{subject} on the device than the baseline's {device}; {by_wall}."
    if outcome.device_ms and baseline.device_ms:
        on_device = f"on the device, {duration(outcome.device_ms)} against {device}"
        return f"{subject} by the wall than the baseline's {wall}; {on_device}."
    return f"{subject} than the baseline's {wall}."


def _accuracy(outcome: Outcome) -> list[str]:
    if outcome.accuracy is None:
        return []
    if outcome.accuracy.is_within_noise:
        return ["Its outputs differ by no more than rounding moves the baseline's."]
    return ["Its outputs differ, but are as accurate as the baseline's."]


def remainders(answer: Answer) -> list[str]:
    """A sentence for each win whose culprits leave much of it unexplained."""
    said = []
    for name, rest in answer.remainders.items():
        setting = answer.study.run.setting(name)
        subject = (
            f"the {duration(rest.gain)} that {'disabling ' if setting.is_ablation else ''}`{label(setting)}` saves"
        )
        if not rest.is_profiled:
            said.append(f"There is no profile of both sides to say where {subject} are.")
            continue
        places = {
            "in changed kernels that are each too slight to blame": rest.other_changes,
            "in kernels that did not change": rest.unchanged_kernels,
            "outside any kernel": rest.outside_kernels,
        }
        largest = sorted(places.items(), key=lambda part: -part[1])
        where = ", ".join(f"{duration(ms)} {place}" for place, ms in largest if ms > 0.05 * rest.gain)
        share = f"Culprits explain {rest.culprits / rest.gain:.0%} of" if rest.culprits else "No culprit explains"
        said.append(f"{share} {subject}. The profiles put {where}.")
    return said


def _culprit(answer: Answer, named: bool) -> list[str]:
    """The worst one behind the win that the headline gave."""
    win = next((o for o in answer.wins if o.setting.recipe.uses_xla), None)
    culprit = next((c for c in answer.culprits if not (win and c.outputs_differ)), None)
    if culprit is None:
        return ["No changed kernel clearly accounts for it, so there is no culprit."] if win else []
    is_the_wins = win is None or any(c.setting == win.name and c.overlaps(culprit) for c in answer.culprits)
    return (
        [regressed(culprit) if is_the_wins else f"Against `{culprit.setting}`, {regressed(culprit)}"] if named else []
    )


def _gain(answer: Answer, gain: Gain) -> str:
    baseline, result, subject = answer.study.run.results[BASELINE], gain.outcome.result, action(gain.outcome.setting)
    assert result, "a gain is measured"
    if gain.objective is Objective.MEMORY:
        said = (
            f"{subject} needs {size(result.temp_bytes or 0)} of temporaries, against {size(baseline.temp_bytes or 0)}."
        )
    elif gain.is_confirmed:
        said = f"{subject} compiles {times(gain.factor, gain.interval)} faster."
    else:
        after, before = (duration((r.compile_cpu_seconds or 0) * 1e3) for r in (result, baseline))
        said = (
            f"{subject} compiles {ratio(gain.factor)}x faster: {after} of processor time against {before},"
            " in one compile each."
        )
    return said + _its_price(gain.outcome)


def _its_price(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.SLOWER and outcome.speedup:
        return f" But the program then runs {ratio(1 / outcome.speedup)}x slower."
    return ""


def _bound(answer: Answer, after_a_finding: bool) -> list[str]:
    """How much the settings that were tried can still gain."""
    tried = [s for s in answer.standings if s.could_be_advice and s.outcome is not answer.unconfirmed_win]
    known = [standing.max_gain for standing in tried if standing.max_gain is not None]
    noun = _noun(answer)
    if not any(s.coverage is not Coverage.IDENTICAL and s.max_gain for s in tried) and len(known) < len(tried):
        return [] if after_a_finding else [f"Nothing can be said yet: no {noun} was timed for long enough."]
    if not known:
        return [] if after_a_finding else [f"No {noun} that keeps the outputs was measured."]
    largest = max(known)
    is_by_device = all(s.outcome.clock is Clock.DEVICE for s in tried if s.coverage is Coverage.TIMED)
    is_by_device = is_by_device and answer.study.outcomes[BASELINE].clock is Clock.DEVICE
    other = "other " if answer.unconfirmed_win or answer.win_with_other_outputs else ""
    if largest <= 1:
        claim = f"{other}{noun} makes it run faster"
    elif largest < 1.5:
        percent = math.ceil(round((largest - 1) * 100, 6))
        claim = f"{other}{noun} gains more than {percent}% in {'device' if is_by_device else 'run'} time"
    else:
        claim = f"{other}{noun} is confirmed to be faster, but a gain of up to {ratio(largest)}x is still possible"
    nearest = next(standing.outcome for standing in tried if standing.max_gain == largest)
    if nearest.interval and nearest.interval[0] > 1 and nearest.verdict is Verdict.INCONCLUSIVE:
        claim += f"; `{nearest.name}` measured {speedup(nearest)}, too near --min-effect to confirm"
    if len(known) < len(tried):
        judged = sum(s.max_gain is not None and s.coverage is not Coverage.IDENTICAL for s in tried)
        return [f"Of the {judged} that {'was' if judged == 1 else 'were'} judged, no {claim}."]
    is_clear = largest <= 1 + answer.study.run.header.options.min_effect and not after_a_finding
    return ["Nothing regressed.", f"No {claim}."] if is_clear else [f"No {claim}."]


def _left_out(answer: Answer) -> list[str]:
    """What was not timed, and why. Beside a win, only what could still beat it."""
    said, options = [], answer.study.run.header.options
    if (bounded := answer.having(Coverage.BOUNDED)) and not answer.wins:
        share = math.floor(100 * max(standing.changed_share or 0 for standing in bounded)) + 1
        one = len(bounded) == 1
        said.append(
            f"{count(len(bounded), 'setting')} {'changes' if one else 'change'} under {share}% of the time,"
            f" by an estimate from the baseline's profile, and {'was' if one else 'were'} not timed."
        )
    if not_run := [standing for standing in answer.having(Coverage.NOT_RUN) if standing.could_be_advice]:
        subject = f"{count(len(not_run), 'setting')} {'was' if len(not_run) == 1 else 'were'}"
        if options.objective is Objective.TIME or any(standing.outcome.result is None for standing in not_run):
            path = shlex.quote(str(answer.study.run.path))
            said.append(f"{subject} not run: resume with `hloprobe {answer.study.run.header.kind} {path} --resume`.")
        else:
            said.append(f"{subject} compiled and not timed, since the objective is {options.objective}.")
    brief = [s for s in answer.unbounded if s.coverage is Coverage.TIMED and s.outcome is not answer.unconfirmed_win]
    if brief and not answer.wins:
        said.append(f"{count(len(brief), 'setting')} had too few rounds to rule out a gain.")
    return said


def _noun(answer: Answer) -> str:
    """ "No pass" is a claim about all of them, so it is kept for a sweep of all of them."""
    is_every_pass = not answer.study.run.header.options.names_settings
    return "pass" if is_every_pass and all(s.outcome.setting.is_ablation for s in answer.standings) else "setting tried"


def bisection(answer: Answer) -> list[str]:
    if (found := answer.study.run.header.bisection) is None:
        return []
    said = f"The first slow release is jax {found.first_slow}; {found.last_fast} is fast."
    if found.undecided:
        unknown = some(found.undecided, 5)
        said = f"The loss came after jax {found.last_fast}, and by {found.first_slow}: {unknown} could not be judged."
    if answer.undoing == []:
        return [said, "No pass or flag that was tried undoes the loss there."]
    wins = answer.undoing or ()
    return [said, *(f"{action(o.setting)} makes it {speedup(o)} faster there, at {duration(o.ms or 0)}." for o in wins)]


def _compared(answer: Answer) -> str:
    study, outcome = answer.study, answer.standings[0].outcome
    old, new = (versions(study, number) for number in (0, outcome.setting.capture))
    if other := study.run.header.other_source:
        old, new = study.run.header.source["label"], other["label"]
    verdict = outcome.timing.verdict if outcome.timing else outcome.verdict
    differs = ", and its outputs differ" if outcome.verdict is Verdict.DIFFERS else ""
    if not differs and outcome.result and outcome.result.outputs and study.run.header.other_source:
        differs = ", and its outputs agree" + (" within rounding" if outcome.accuracy else "")
    if verdict in (Verdict.FASTER, Verdict.SLOWER) and outcome.speedup:
        factor = ratio(max(outcome.speedup, 1 / outcome.speedup)) + "x"
        if outcome.interval:
            low, high = outcome.interval
            factor += (
                f" [{ratio(low)}, {ratio(high)}]" if outcome.speedup > 1 else f" [{ratio(1 / high)}, {ratio(1 / low)}]"
            )
        both = f"{duration(outcome.ms or 0)} against {duration(study.baseline_ms or 0)}"
        if outcome.clock is Clock.DEVICE:
            on_device = (duration(o.device_ms or 0) for o in (outcome, study.outcomes[BASELINE]))
            both = f"{' against '.join(on_device)} on the device, and {both} by the wall"
        return f"{new} is {factor} {verdict} than {old}, {both}{differs}."
    so_far = f", at {speedup(outcome)} the speed" if outcome.speedup else ""
    return f"{new} against {old}: {verdict}{so_far}{differs}."

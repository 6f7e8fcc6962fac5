"""What a run's timings show, in words: its wins or, if it has none, the gain that is still possible."""

from hloprobe.run.records import BASELINE, Objective
from hloprobe.study import phrases
from hloprobe.study.coverage import Coverage
from hloprobe.study.objectives import Gain
from hloprobe.study.phrases import Calls
from hloprobe.study.remainder import remainder
from hloprobe.study.study import Study
from hloprobe.study.summary import Summary
from hloprobe.verdicts.clocks import Clock
from hloprobe.verdicts.outcomes import Outcome
from hloprobe.verdicts.statistics import Verdict
from hloprobe.wording import change, count, duration, ratio, size


def lesser_wins(summary: Summary) -> list[str]:
    """Returns the gains that cannot be advised as they are, and those in compile time and memory."""
    said = []
    if win := summary.unconfirmed_win:
        rounds = count(len(win.log_ratios), "round")
        said.append(
            f"{phrases.action(win.setting)} looks {change(win.speedup or 1)} after {rounds}, but that is unconfirmed."
        )
    if win := summary.win_with_other_outputs:
        said.append(
            f"{phrases.action(win.setting)} makes it {change(win.speedup or 1)},"
            " but it changes the outputs, so it is not advised."
        )
    return said + [gain_sentence(summary, gain) for gain in summary.other_gains]


def bound(summary: Summary) -> str:
    """Says how much the settings that were tried can still gain."""
    set_aside = (summary.unconfirmed_win, summary.win_with_other_outputs)
    tried = [s for s in summary.standings if s.could_be_advice and s.outcome not in set_aside]
    judged = [s for s in tried if s.max_gain is not None or s.outcome.is_clearly_slower]
    undecided = len(tried) - len(judged)
    waiting = f"{count(undecided, 'setting')} {'needs' if undecided == 1 else 'need'} more time"
    if undecided and all(standing.coverage is Coverage.IDENTICAL for standing in judged):
        return f"{waiting} before anything can be said."
    if not judged:
        return ""
    largest = max(standing.max_gain or 1 for standing in judged)
    timed = [standing.outcome for standing in judged if standing.coverage is Coverage.TIMED]
    clock = " in device time" if timed and all(outcome.clock is Clock.DEVICE for outcome in timed) else ""
    subject = "No other setting" if any(set_aside) else "No setting"
    subject = f"{waiting}. None of the other {len(judged)}" if undecided else subject
    if largest <= 1:
        return f"{subject} gains anything."
    most = phrases.percent_above(largest) if largest < 1.5 else f"{ratio(largest)}x"
    return f"{subject} can gain more than {most}{clock}."


def baseline_time(study: Study) -> str:
    """Returns "21.0 ms a call"."""
    calls = Calls.of(study)
    return f"{calls.time(study.baseline_ms)} {calls.label}" if study.baseline_ms else "an unknown time"


def remainders(summary: Summary) -> list[str]:
    """Returns a sentence for each win whose culprits leave much of it unexplained."""
    said = []
    for win in (o for o in summary.study.ranked if o.verdict is Verdict.FASTER and not o.setting.capture):
        if not win.setting.recipe.uses_xla or not (rest := remainder(summary.study, win, summary.culprits)):
            continue
        action = phrases.action(win.setting)
        subject = f"the {duration(rest.gain)} gained by {action[0].lower()}{action[1:]}"
        if not rest.is_profiled:
            said.append(f"There is no profile of both sides to say where {subject} went.")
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


def gain_sentence(summary: Summary, gain: Gain) -> str:
    baseline, result, subject = summary.run.results[BASELINE], gain.outcome.result, phrases.action(gain.outcome.setting)
    assert result, "a gain is measured"
    if gain.objective is Objective.MEMORY:
        said = (
            f"{subject} needs {size(result.temp_bytes or 0)} of temporaries, against {size(baseline.temp_bytes or 0)}."
        )
    elif gain.is_confirmed:
        said = f"{subject} compiles {change(gain.factor)}."
    else:
        after, before = (duration((r.compile_cpu_seconds or 0) * 1e3) for r in (result, baseline))
        said = (
            f"{subject} compiles {ratio(gain.factor)}x faster: {after} of processor time against {before},"
            " in one compile each."
        )
    return said + its_price(gain.outcome)


def its_price(outcome: Outcome) -> str:
    if outcome.verdict is Verdict.SLOWER and outcome.speedup:
        return f" But the program then runs {ratio(1 / outcome.speedup)}x slower."
    return ""

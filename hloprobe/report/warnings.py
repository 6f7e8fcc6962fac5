"""What a reader should know before trusting a run, each with its remedy."""

import shlex

from hloprobe import policy
from hloprobe.analysis.answer import Answer
from hloprobe.analysis.verdicts.outcomes import spread
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.analysis.wording import count, duration, ratio, some
from hloprobe.report.numerics import numerics_notes
from hloprobe.run.records import BASELINE
from hloprobe.worker.messages import TINY_CALL_SECONDS


def warnings(answer: Answer) -> list[str]:
    checks = (
        _unfinished,
        _damaged,
        _launch_bound,
        _noisy,
        _profile_is_off,
        _never_compiled,
        _xla_helps,
        _only_estimated,
    )
    return [
        *answer.study.run.header.notes,
        *numerics_notes(answer.study),
        *filter(None, (check(answer) for check in checks)),
    ]


def _unfinished(answer: Answer) -> str | None:
    run = answer.study.run
    if run.header.complete:
        return None
    return f"This run is unfinished. Finish it with: hloprobe {run.header.kind} {shlex.quote(str(run.path))} --resume"


def _damaged(answer: Answer) -> str | None:
    if not (files := answer.study.run.damage):
        return None
    return f"These files are damaged and were left out: {some(files, 3)}. --resume measures their part again."


def _launch_bound(answer: Answer) -> str | None:
    baseline = answer.study.baseline
    if not (baseline and baseline.is_launch_bound):
        return None
    return (
        f"This program is bound by launches: the device works for {duration(baseline.device_ms or 0)} of a call that"
        f" takes {duration(baseline.ms or 0)}. Faster kernels will hardly show. Do more in each call, with larger"
        " inputs or a loop inside the compiled function."
    )


def _noisy(answer: Answer) -> str | None:
    noise = spread(answer.study.run)
    if noise is None or noise <= policy.NOISY_SPREAD or answer.is_tight or answer.study.run.header.kind == "numerics":
        return None
    said = (
        f"This machine is too noisy to judge small differences: ratios vary by {noise:.0%} between rounds, where"
        f" {policy.NOISY_SPREAD:.0%} is the most that can show a 5% effect."
        " Stop other work, or raise --min-effect or --budget."
    )
    if (answer.study.baseline_ms or 0) / 1e3 < TINY_CALL_SECONDS and not answer.study.run.platform.has_device_clock:
        said += (
            " A call this short also varies with the cores that its threads wake on:"
            " use larger inputs, or hold the command to one core with `taskset -c 0`."
        )
    return said


def _profile_is_off(answer: Answer) -> str | None:
    timed, profiled = answer.study.baseline_ms, answer.study.profiled_ms(BASELINE) if answer.culprits else None
    if (
        not (timed and profiled)
        or answer.study.run.platform.has_device_clock
        or 0.6 < profiled / timed < policy.CLEAR_RATIO
    ):
        return None
    meaning = "The times shown are scaled down to fit" if profiled > timed else "The rest of a call is outside them"
    return (
        f"The baseline's kernels add up to {duration(profiled)} under the profiler, against {duration(timed)}"
        f" timed without it. {meaning}; verdicts do not depend on kernel times."
    )


def _never_compiled(answer: Answer) -> str | None:
    missing = sum(standing.outcome.result is None for standing in answer.standings)
    if not (missing and answer.study.run.header.complete):
        return None
    limit = "The budget ran out" if answer.study.run.header.options.budget else "The search stopped"
    return f"{limit} before {count(missing, 'setting')} compiled. Add --resume to go on."


def _xla_helps(answer: Answer) -> str | None:
    """Where it does not, the headline says so."""
    plain = next((o for o in answer.study.ranked if not o.setting.recipe.uses_xla), None)
    if not (plain and plain.speedup and plain.verdict is Verdict.SLOWER):
        return None
    return f"With XLA this function is {ratio(1 / plain.speedup)}x faster than with TensorFlow's own kernels."


def _only_estimated(answer: Answer) -> str | None:
    if not (answer.study.run.header.compile_only and answer.standings):
        return None
    return (
        "Nothing was timed. XLA's estimates come from the cost model that made these decisions, so weigh them"
        " against the counts read off the HLO, and confirm on the device."
    )

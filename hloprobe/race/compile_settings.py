"""Gets settings compiled, and skips the work that their HLO shows to be pointless."""

from collections.abc import Sequence

from hloprobe import policy
from hloprobe.execute.protocol import NeedsCode
from hloprobe.race.context import Context
from hloprobe.race.race import race
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Result, Setting, Status
from hloprobe.study.bounds import bounded_share
from hloprobe.study.coverage import Coverage, standing
from hloprobe.study.study import Study

# A pass that takes this share of the baseline's compile may be worth disabling for that alone.
SLOW_PASS_SHARE = 0.25


def compile_all(context: Context, settings: Sequence[Setting], share_of_budget: float = 1.0) -> None:
    """Compiles those that have no code yet, unless they are known to give the baseline's program."""
    run = context.run
    same = {name for name, r in run.results.items() if r.is_same_program(run.results[BASELINE])}
    done = {
        name for name, r in run.results.items() if r.has_code or (name in same and run.setting(name).only_changes_code)
    }
    _compile(context, [setting for setting in settings if setting.name not in done], share_of_budget, None)


def compile_promising(context: Context, settings: Sequence[Setting], share_of_budget: float) -> list[Setting]:
    """Profiles the baseline, then compiles each setting only as far as its HLO unless that shows it could gain.

    Returns the settings that are worth timing.
    """
    run = context.run
    if not run.platform.has_device_clock:  # Where it has, nothing is bounded.
        race(context, [], context.any_faster)
    before, in_hlo = Study(run), {known.flag for known in run.platform.known_flags if known.shows_in_hlo}

    def beyond_the_hlo(name: str) -> set[str]:
        return {part.name for part in run.setting(name).interventions if not part.only_changes_code} - in_hlo

    def needs_code(result: Result) -> bool:
        setting = run.setting(result.setting)
        known = list(run.results.values()) if setting.trial else [run.results[BASELINE]]
        twins = (other.setting for other in known if other.has_code and result.is_same_program(other))
        is_same = any(beyond_the_hlo(twin) == beyond_the_hlo(setting.name) for twin in twins)
        return not (is_same or bounded_share(before, result) is not None) or _skips_a_slow_pass(run, setting)

    _compile(context, [setting for setting in settings if setting.name not in run.results], share_of_budget, needs_code)
    after = Study(run)
    timeable = (after.outcomes[setting.name] for setting in settings)
    return [o.setting for o in timeable if o.timing and standing(after, o).coverage is not Coverage.BOUNDED]


def _compile(context: Context, pending: list[Setting], share_of_budget: float, needs_code: NeedsCode | None) -> None:
    deadline = context.budget.deadline_for(share_of_budget if context.run.has_device else 1.0)
    for done, result in enumerate(context.executor.compile(pending, deadline, needs_code), 1):
        context.run.add_result(result)
        failure = "" if result.status is Status.OK else f": {result.status}"
        context.say(f"Compiled {done} of {len(pending)}: {result.setting}{failure}")


def _skips_a_slow_pass(run: Measurements, setting: Setting) -> bool:
    """Its compile time is then worth knowing, however little it changes."""
    baseline = run.results[BASELINE]
    seconds = sum(record.seconds for record in baseline.passes if record.name in setting.disabled)
    return seconds > max(SLOW_PASS_SHARE * (baseline.compile_seconds or 0), policy.COMPILE_GAIN_SECONDS)

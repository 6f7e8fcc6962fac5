"""The only loop that asks for rounds."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator

from hloprobe import policy
from hloprobe.race.context import Context
from hloprobe.race.goals import Goal
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE, Round, Setting
from hloprobe.verdicts.outcomes import Outcome, outcomes
from hloprobe.wording import count, ratio, some

_log = logging.getLogger(__name__)


def race(context: Context, settings: Iterable[Setting], goal: Goal) -> None:
    """Takes rounds until the goal's question is answered for each setting, or the next would not fit the budget.

    However small the budget, the baseline is timed, and the first settings of a run get one round.
    """
    run, executor = context.run, context.executor
    names, started, last_pass = [setting.name for setting in settings], executor.now(), 0.0
    while run.has_device or goal.times_compiling:
        now = outcomes(run)
        entrants = goal.entrants([now[name] for name in names], executor.now() - started)
        is_first = not goal.times_compiling and not any(outcome.log_ratios for outcome in now.values())
        if not (entrants or (is_first and not now[BASELINE].ms)):
            return
        if not is_first and context.budget.left < last_pass:
            return
        began = executor.now()
        context.say(f"Round {len(run.rounds) + 1}: {_named(entrants, goal)}")
        _log.debug("so far: %s", ", ".join(f"{o.name} {ratio(o.speedup)}x" for o in entrants if o.speedup) or "nothing")
        measured: set[str] = set()
        for round_ in _rounds(context, goal, entrants, now):
            run.add_round(round_)
            measured.update(round_.compile_seconds, (samples.setting for samples in round_.samples))
            if context.budget.left < 0:
                return
        if not measured:
            return
        # One that the executor could not fit in would be asked for again and again.
        left_out = {o.name for o in entrants if measured.isdisjoint([o.name, o.timed_as])}
        names = [name for name in names if name not in left_out]
        last_pass = executor.now() - began


def _rounds(context: Context, goal: Goal, entrants: list[Outcome], now: dict[str, Outcome]) -> Iterator[Round]:
    if goal.times_compiling:
        return context.executor.time_compiling([outcome.setting for outcome in entrants])
    # A cut is proven against its flags alone, so those are timed beside it.
    proving = (o.setting.control for o in entrants if o.setting.control and not o.setting.trial)
    controls = [now[name] for name in proving if now[name].timing]
    timed = [now[name] for name in dict.fromkeys(o.timed_as for o in entrants + controls) if name]
    confirming = {outcome.name for outcome in timed if _is_being_confirmed(outcome)}
    profiled = _due_a_profile(context.run, timed) if goal.needs_profiles else set()
    return context.executor.time([outcome.setting for outcome in timed], confirming, profiled)


def _is_being_confirmed(outcome: Outcome) -> bool:
    return outcome.setting.is_patched or bool(outcome.timing and outcome.timing.nominated)


def _due_a_profile(run: Measurements, timed: list[Outcome]) -> set[str]:
    """Each setting once, and several times if its kernels may name a culprit. The baseline goes beside any of them."""
    taken = Counter(name for round_ in run.rounds for name in {profile.setting for profile in round_.profiles})
    failed = {profile.setting for round_ in run.rounds for profile in round_.profiles if not profile.device}
    if BASELINE in failed:
        return set()
    due, edge = set(), 1 + policy.BOUND_EFFECTS * run.header.options.min_effect
    for outcome in timed:
        speedup, timing = outcome.speedup or 1.0, outcome.timing
        matters = speedup > edge or (timing and timing.nominated) or (outcome.setting.capture and speedup < 1 / edge)
        has_culprits = outcome.setting.recipe.uses_xla and not outcome.setting.is_patched
        if has_culprits and taken[outcome.name] < (policy.WINNER_PROFILES if matters else 1):
            due.add(outcome.name)
    due -= failed
    return due | {BASELINE} if due or not taken[BASELINE] else due


def _named(entrants: list[Outcome], goal: Goal) -> str:
    if goal.times_compiling:
        return "compile time"
    names = [outcome.name for outcome in entrants] or [BASELINE]
    return some(names, 3) if len(names) < 5 else count(len(names), "setting")

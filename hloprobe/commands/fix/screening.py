"""Tries many settings briefly, and ranks them. Nothing here is a verdict."""

import math
import statistics
from collections.abc import Hashable, Iterable, Sequence

from hloprobe import policy
from hloprobe.commands.fix.recommendation import merit
from hloprobe.interventions import Cut
from hloprobe.race import cut_settings
from hloprobe.race.compile_settings import compile_promising
from hloprobe.race.context import Context
from hloprobe.race.cut_settings import Parts
from hloprobe.race.goals import Halving, Leaders
from hloprobe.race.race import race
from hloprobe.run.records import Setting
from hloprobe.study.objectives import rough_speedup
from hloprobe.verdicts.outcomes import Outcome, outcomes

# Candidates are compiled and timed this many at a time, so that a search that is stopped has something to show.
FIX_BATCH = 8
# Capturing a patched copy costs many rounds, so a slight leader first gets this many.
LEADER_ROUNDS = 7
# A combination must beat its parts by this many standard errors.
CLEAR_ERRORS = 1.5


class Screen:
    def __init__(self, context: Context, barrier_needs: tuple[str, ...]) -> None:
        self.context, self.barrier_needs = context, barrier_needs
        self.entered: dict[str, Setting] = {}

    def enter(self, settings: Iterable[Setting]) -> None:
        self.entered.update((setting.name, setting) for setting in settings)

    def first_round(self, sets: Iterable[Parts], deadline: float) -> None:
        """Compiles what the deadline allows, in order, and times each once."""
        context, executor = self.context, self.context.executor
        if executor.now() < deadline:
            settings = cut_settings.planned(context.run, sets, self.barrier_needs, trial=True)
            self.enter(settings)
            compiled = compile_promising(context.until(deadline), settings, 1.0)
            race(context, compiled, Halving(context.options.min_effect, halvings=0))

    def halve(self) -> None:
        # One round can be off by more than a slight gain. But a program that cannot be replayed compiles for each.
        goal = Halving(self.context.options.min_effect, second_chances=not self.context.run.captures[0].live)
        race(self.context, [outcome.setting for outcome in self._timed()], goal)

    def settle(self) -> None:
        """More rounds for the slight gains among the leaders, of which most are luck."""
        leaders = self.leaders()[: policy.FINALISTS]
        if all(rough_speedup(outcome) < policy.LARGE_GAIN for outcome in leaders):
            goal = Leaders(self.context.options.min_effect, rounds=LEADER_ROUNDS, profiled=False)
            race(self.context, [outcome.setting for outcome in leaders], goal)

    def has_a_winner(self) -> bool:
        return any(rough_speedup(outcome) > 1 + self.context.options.min_effect for outcome in self.leaders())

    def leaders(self) -> list[Outcome]:
        """Those that look faster, best first, and one for each program."""
        bar = 1 + self.context.options.min_effect / 2
        ahead = (outcome for outcome in self._timed() if rough_speedup(outcome) > bar)
        by_program: dict[str | None, Outcome] = {}
        for outcome in sorted(ahead, key=lambda o: -merit(o.setting, rough_speedup(o))):
            by_program.setdefault(outcome.timed_as, outcome)
        ranked = list(by_program.values())
        return [outcome for outcome in ranked if not any(_adds_only_noise(outcome, other) for other in ranked)]

    def _timed(self) -> list[Outcome]:
        return [o for o in outcomes(self.context.run).values() if o.timing and o.name in self.entered]


def _adds_only_noise(larger: Outcome, smaller: Outcome) -> bool:
    """Whether it has the other's parts and more, and is not clearly the faster."""
    if not _changes(smaller.setting) < _changes(larger.setting):
        return False
    series = [outcome.log_ratios for outcome in (larger, smaller) if len(outcome.log_ratios) > 1]
    error = math.sqrt(sum(statistics.variance(ratios) / len(ratios) for ratios in series))
    return math.log(rough_speedup(larger) / rough_speedup(smaller)) < CLEAR_ERRORS * error


def _changes(setting: Setting) -> set[Hashable]:
    others = (part for part in cut_settings.parts_of(setting) or () if not isinstance(part, Cut))
    return {*others, *((cut.unit, op) for cut in setting.cuts for op in cut.ops)}


def batches(field: Sequence[Parts]) -> list[Sequence[Parts]]:
    """The first is small, so that the best candidates are timed before anything else is compiled."""
    starts = [0, *range(policy.FINALISTS, len(field), FIX_BATCH)]
    return [field[start:end] for start, end in zip(starts, [*starts[1:], len(field)], strict=True)]

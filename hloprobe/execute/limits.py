"""How long a compile or a call may take. Both scale with the baseline's."""

from dataclasses import dataclass

from hloprobe import policy
from hloprobe.run.records import Objective, Options

COMPILE_LIMIT, COMPILE_LIMIT_FACTOR = 60.0, 20  # At least the first, and this many times the baseline's.
CALL_LIMIT, CALL_LIMIT_FACTOR = 5.0, 100
# What any compile may take, even past a budget. A slower one cannot win on compile time either.
FAIR_COMPILE, FAIR_COMPILE_FACTOR = 10.0, 3


@dataclass
class Limits:
    options: Options
    baseline_compile: float | None = None
    baseline_call: float | None = None

    @property
    def compile(self) -> float:
        if self.options.timeout or self.baseline_compile is None:
            return self.options.timeout or policy.BASELINE_LIMIT
        if self.options.objective is Objective.COMPILE_TIME:
            return self.fair_compile
        return max(COMPILE_LIMIT, COMPILE_LIMIT_FACTOR * self.baseline_compile)

    @property
    def fair_compile(self) -> float:
        """What a compile gets however little of the budget is left."""
        return max(FAIR_COMPILE, FAIR_COMPILE_FACTOR * (self.baseline_compile or 0))

    @property
    def call(self) -> float:
        if self.options.timeout or self.baseline_call is None:
            return self.options.timeout or policy.BASELINE_LIMIT
        return max(CALL_LIMIT, CALL_LIMIT_FACTOR * self.baseline_call)

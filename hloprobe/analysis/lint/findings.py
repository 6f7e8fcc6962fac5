"""What a rule is given, and what it gives back."""

from dataclasses import dataclass, field
from functools import cached_property

from hloprobe.analysis.blame.suspects import Suspect, modelled_costs, suspects
from hloprobe.analysis.dumps import Entry
from hloprobe.analysis.lint.weights import Weights
from hloprobe.analysis.program import Program
from hloprobe.dump.logs import PassRecord
from hloprobe.hlo.kernels import Kernel


@dataclass(frozen=True)
class Finding:
    rule: str
    module: str
    message: str  # With its size or cost.
    source: list[str]
    remedy: str
    test: str | None  # The option of `sweep` that measures it.
    share: float  # Of the module's work, by a rough model. It ranks findings, and is no measurement.
    kernels: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Subject:
    entry: Entry
    is_optimized: bool
    unoptimized: Program | None = None
    passes: tuple[PassRecord, ...] = ()
    parameter_names: list[str] = field(default_factory=list)
    barrier_needs: tuple[str, ...] = ()  # Known only where hloprobe compiled it.

    @property
    def program(self) -> Program:
        return self.entry.program

    @cached_property
    def suspects(self) -> list[Suspect]:
        return suspects(self.program) if self.is_optimized else []

    @cached_property
    def weights(self) -> Weights:
        return Weights(self.program, self.parameter_names)

    def share(self, kernels: list[Kernel]) -> float:
        return sum(self._costs[kernel] for kernel in set(kernels)) / (sum(self._costs.values()) or 1)

    @cached_property
    def _costs(self) -> dict[Kernel, float]:
        return modelled_costs(self.program)

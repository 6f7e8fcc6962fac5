"""What comparing a program with its references measures. An error is a norm, relative to the size of the values."""

from dataclasses import dataclass, field

# The largest error that there can be, and that of a NaN or an infinity in another place.
UNRELATED = 2.0
# Two ways to round give errors within this factor of each other.
ALIKE = 10.0


@dataclass(frozen=True)
class OutputCheck:
    """One output of the compiled program, against the same ops run one by one."""

    number: int
    name: str
    type: str
    size: int
    is_float: bool
    tolerance: float
    error: float  # For integers, the share that differ.
    absolute: float | None  # The largest difference of two finite elements.
    not_finite: tuple[int, int, int]  # How many elements: compiled, op by op, and in float64.
    compiled_wide: float | None = None  # Each side's error against float64.
    reference_wide: float | None = None
    moved: float = 0.0  # How far the reference moves when its inputs do, by one unit in the last place.
    strays: int = 0  # Elements that are beyond both the tolerance and their own noise.
    is_all_noise: bool = False  # Whether both sides are tiny, and mostly rounding.
    # Whether it is all noise, and float64 shows no true value that the noise has drowned.
    should_be_zero: bool = False

    @property
    def differs(self) -> bool:
        return self.error > self.tolerance and not self.is_all_noise

    @property
    def noise(self) -> float:
        """How far rounding alone is seen to move it."""
        return max(self.reference_wide or 0.0, self.moved)

    @property
    def is_rounding(self) -> bool:
        """Whether the compiled side is about as far from float64 as the other, or nearer."""
        own = self.error if self.compiled_wide is None else self.compiled_wide
        return self.error < UNRELATED and not self.strays and own <= ALIKE * self.noise

    @property
    def is_too_exact(self) -> bool:
        """Whether the compiled side has lost a rounding or an overflow that the source has."""
        own = self.compiled_wide
        if own is None or self.strays:
            return False
        return own <= self.tolerance and 3 * ALIKE * own < (self.reference_wide or 0.0)

    @property
    def is_unexplained(self) -> bool:
        return self.differs and (self.is_too_exact or not self.is_rounding)


@dataclass(frozen=True)
class Spot:
    """One run of one source op; or, with no tag, an argument."""

    tag: str
    op: str
    step: int | None = None  # In a loop: which of its runs, from 0.
    detail: str = ""


@dataclass(frozen=True)
class Narrowed:
    """The fewest ops found that still differ when they are compiled together, with all others run one by one."""

    ops: list[Spot]
    is_exact: bool  # Whether they do no arithmetic on floats.
    outputs: list[OutputCheck]  # Their own, on the reference's inputs.
    reproducer: str = ""  # `invented` or `captured`: which inputs the run's reproducer has.


@dataclass(frozen=True)
class Examination:
    unit: str
    ops: int = 0
    is_exact: bool = False
    outputs: list[OutputCheck] = field(default_factory=list)
    # In the reference: the op that makes the first, and then any that turns its infinity into NaN.
    not_finite: list[Spot] = field(default_factory=list)
    magnifier: Spot | None = None
    narrowed: Narrowed | None = None
    compiles: int = 0  # Of several ops together. Each kind of op is also compiled once by itself.
    notes: list[str] = field(default_factory=list)
    failure: str = ""  # Why there is no reference.


@dataclass(frozen=True)
class Accuracy:
    """For a setting whose outputs are not the baseline's. The errors are of the output that differs most."""

    moved: float  # How far the baseline's moves when its inputs do, by one unit in the last place.
    is_within_noise: bool  # This and the next two are of all the outputs.
    is_as_accurate: bool = False
    restores: bool = False  # Whether it gives the reference's result, where the baseline does not.
    errors: tuple[float, float] | None = None  # The baseline's and its own, against the ops run one by one,
    wide_errors: tuple[float, float] | None = None  # and against float64.
    may_do_less_work: bool = False  # Whether rounding can change how long the program's loops run.


@dataclass(frozen=True)
class Tapped:
    unit: str
    tag: str
    name: str
    shape: list[int]
    dtype: str
    runs: int
    step: int | None  # For an op in a loop.
    error: float  # Of the compiled value, against the reference's.


@dataclass(frozen=True)
class Taps:
    path: str
    values: list[Tapped]
    output_error: float  # How far tapping moved the compiled program's outputs.
    is_within: bool
    missed: list[str]  # The tags of ops that did not run, or not that often.

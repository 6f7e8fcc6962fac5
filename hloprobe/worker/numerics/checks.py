"""Holds each output of a compiled program against the same ops run one by one."""

from collections.abc import Sequence

from ..arrays import Array, is_float
from ..evidence import UNRELATED, OutputCheck
from .errors import NEAR_ZERO, error, largest, largest_difference, not_finite, tolerance_of
from .noise import Noise


def noise_by_float64(reference: Sequence[Array], wide: Sequence[Array] | None) -> list[Noise]:
    noises = [Noise() for _ in reference]
    for noise, plain, exact in zip(noises, reference, wide or (), strict=False):
        noise.widen(plain, exact)
    return noises


def checks(
    names: Sequence[str],
    compiled: Sequence[Array],
    reference: Sequence[Array],
    wide: Sequence[Array] | None,
    noises: Sequence[Noise],
    tolerance: float | None,
) -> list[OutputCheck]:
    """`compiled` may end with values that it sent to callbacks, which have no reference."""
    made = []
    for number, (ours, plain, noise) in enumerate(zip(compiled, reference, noises, strict=False)):
        exact, limit = wide[number] if wide else None, tolerance_of(ours, tolerance)
        gap, strays = error(ours, plain, exact), noise.strays(plain, ours, limit)
        is_all_noise = gap < UNRELATED and not strays.count and noise.is_all(plain, ours)
        made.append(
            OutputCheck(
                number=number,
                name=(names[number] if number < len(names) else "") or f"output {number}",
                type=f"{ours.dtype}{list(ours.shape)}",
                size=ours.size,
                is_float=is_float(ours),
                tolerance=limit,
                error=gap if gap > limit else max(gap, strays.error),
                absolute=largest_difference(ours, plain),
                not_finite=(not_finite(ours), not_finite(plain), not_finite(plain if exact is None else exact)),
                compiled_wide=None if exact is None else error(ours, exact, plain),
                reference_wide=None if exact is None else error(plain, exact, ours),
                moved=noise.moved,
                strays=strays.count,
                is_all_noise=is_all_noise,
                should_be_zero=is_all_noise and (exact is None or largest(exact) <= NEAR_ZERO * largest(noise.each)),
            )
        )
    return made

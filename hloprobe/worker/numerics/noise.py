"""Finds the elements of an output that differ by more than rounding can explain.

An element near zero may be a sum of large terms, or a small value that is wrong. Its neighbours cannot tell which,
so each element is held against how far rounding is seen to move that same element.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from .. import arrays
from ..arrays import Array, is_float
from ..evidence import ALIKE, UNRELATED
from . import errors
from .errors import OCTAVES, octave_of, parts

# Each is a seed, and units in the last place. Both ways, and further, so that a tie flips if rounding can flip it.
_NUDGES = ((0, 1), (0, -1), (1, 8), (1, -8), (2, 1), (2, -1))
# The first nudges only teach the noise. Later ones also show how many elements it fails to foresee.
_LEARNING_NUDGES = 4
# A few nudges can miss an element's noise by chance, so it also gets that of elements within these powers of two.
_POOLED_OCTAVES = 3
# Among millions of rounding errors, the largest is within this factor of the median.
_TAIL = 30.0
# An output near zero is nothing but noise if rounding moves it by this share.
_ALL_NOISE = 0.1


@dataclass(frozen=True)
class Strays:
    """The finite elements that are beyond both the tolerance and their noise."""

    count: int = 0
    error: float = 0.0  # The largest, relative to the element.
    index: int = 0  # Of that one, in the flattened array.


@dataclass
class Noise:
    """How far rounding moves one output."""

    each: Array = field(default_factory=lambda: np.zeros(0, np.float32))  # By element. Empty until one has moved.
    moved: float = 0.0  # As a whole, when the inputs move by one unit in the last place.
    # Where rounding flips some elements, as in a sampler, each nudge flips others. It is 0 for a smooth program.
    unforeseen: int = 0

    def widen(self, output: Array, rounded_otherwise: Array) -> None:
        """Takes two results that differ only by rounding."""
        if not _are_comparable(output, rounded_otherwise) or errors.is_identical(output, rounded_otherwise):
            return
        if not self.each.size:
            self.each = np.zeros(output.size, np.float64 if output.real.itemsize == 8 else np.float32)
        self.each = np.require(self.each, requirements="W")
        with np.errstate(all="ignore"):
            for where, _, _, gap in _gaps(output, rounded_otherwise):
                np.maximum(self.each[where], gap, out=self.each[where])

    def strays(self, want: Array, got: Array, tolerance: float) -> Strays:
        found = self._strays(want, got, tolerance)
        return found if found.count > ALIKE * self.unforeseen else Strays()

    def is_all(self, want: Array, got: Array) -> bool:
        """Whether both are nothing but noise, as a gradient that should be zero is."""
        if not (self.each.size and _are_comparable(want, got)):
            return False
        largest = max(errors.largest(want), errors.largest(got))
        return largest <= errors.NEAR_ZERO and errors.largest(self.each) >= _ALL_NOISE * largest

    def _strays(self, want: Array, got: Array, tolerance: float) -> Strays:
        if not _are_comparable(want, got):
            return Strays()
        count, worst, pooled = 0, (0.0, 0), None
        for where, wanted, other, gap in _gaps(want, got):
            size = np.maximum(np.abs(wanted), np.abs(other))
            is_beyond = gap > tolerance * size
            if not is_beyond.any():
                continue
            if self.each.size:
                # The factor below is at least ALIKE, so these two exits only spare the pooling and the medians.
                own = self.each[where]
                if (gap[is_beyond] <= ALIKE * own[is_beyond]).all():
                    continue
                pooled = self._pooled(want) if pooled is None else pooled
                noise = np.maximum(own, pooled[octave_of(np.maximum(np.abs(wanted), own))])
                if (gap[is_beyond] <= ALIKE * noise[is_beyond]).all():
                    continue
            else:
                noise = np.ones(gap.size)
            # The elements that agree show how these two programs round. One may add in a far worse order.
            agree = ~is_beyond & (gap > 0) & (noise > 0)
            typical = [np.median(values[agree] / noise[agree]) if agree.any() else 0.0 for values in (gap, size)]
            factor = max(min(_TAIL * typical[0], tolerance * typical[1]), ALIKE if self.each.size else 0.0)
            if (beyond := np.flatnonzero(is_beyond & (gap > factor * noise))).size:
                relative = gap[beyond] / size[beyond]
                count += beyond.size
                worst = max(worst, (float(relative.max()), where.start + int(beyond[relative.argmax()])))
        return Strays(count, min(worst[0], errors.ALMOST_UNRELATED), worst[1])

    def _pooled(self, output: Array) -> Array:
        """Returns, for each octave of magnitude, the geometric mean of the noise of the elements near it."""
        logarithms, counts = np.zeros(OCTAVES), np.zeros(OCTAVES)
        for values, noise in zip(parts(output), parts(self.each), strict=True):
            moves = (noise > 0) & np.isfinite(noise)
            octaves = octave_of(np.maximum(np.abs(values[moves]), noise[moves]))
            logarithms += np.bincount(octaves, np.log(noise[moves]), OCTAVES)
            counts += np.bincount(octaves, minlength=OCTAVES)
        window = np.ones(2 * _POOLED_OCTAVES + 1)
        logarithms, counts = (np.convolve(totals, window, "same") for totals in (logarithms, counts))
        return np.where(counts > 0, np.exp(logarithms / np.maximum(counts, 1)), 0)


def learn(
    noises: Sequence[Noise],
    outputs: Sequence[Array],
    run: Callable[[Sequence[Array]], Sequence[Array]],
    inputs: Sequence[Array],
    tolerance: float | None,
    seconds: float,
) -> None:
    """Runs a program on nudged inputs, and adds how far its `outputs` move. One pair of runs ignores `seconds`."""
    deadline = time.monotonic() + seconds
    for number, (seed, units) in enumerate(_NUDGES if any(map(is_float, inputs)) else ()):
        if number and units > 0 and time.monotonic() > deadline:
            return
        for noise, output, sample in zip(noises, outputs, run(arrays.nudged(inputs, seed, units)), strict=False):
            if errors.is_identical(output, sample):
                continue
            if abs(units) == 1:
                noise.moved = max(noise.moved, errors.error(output, sample) % UNRELATED)
            if number >= _LEARNING_NUDGES:
                missed = noise._strays(output, sample, errors.tolerance_of(output, tolerance))
                noise.unforeseen = max(noise.unforeseen, missed.count)
            noise.widen(output, sample)


def learn_from_the_other_side(
    noises: Sequence[Noise],
    outputs: Sequence[Array],
    run: Callable[[Sequence[Array]], Sequence[Array]],
    inputs: Sequence[Array],
) -> None:
    """Adds the noise of the program that is being judged, which may round where its reference gives an exact zero."""
    for seed, units in _NUDGES[:2] if any(map(is_float, inputs)) else ():
        for noise, output, sample in zip(noises, outputs, run(arrays.nudged(inputs, seed, units)), strict=False):
            noise.widen(output, sample)


def _are_comparable(one: Array, other: Array) -> bool:
    return is_float(one) and one.shape == other.shape


def _gaps(one: Array, other: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Yields each part's place, its two sides, and their differences. Where a side is not finite, all three are 0."""
    start = 0
    for ours, theirs in zip(parts(one), parts(other), strict=True):
        is_not_finite = ~(np.isfinite(ours) & np.isfinite(theirs))
        ours[is_not_finite] = theirs[is_not_finite] = 0
        with np.errstate(all="ignore"):
            gap = np.abs(ours - theirs)
        yield slice(start, start + gap.size), ours, theirs, gap
        start += gap.size

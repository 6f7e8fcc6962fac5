"""How far arrays are from each other."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from ..arrays import Array, as_bytes, default_tolerance, is_float
from ..evidence import UNRELATED

# Arrays are widened this many elements at a time, so that comparing needs little memory.
_CHUNK = 1 << 18
ALMOST_UNRELATED = 0.999 * UNRELATED  # For a value whose sign is wrong.
# An octave is a power of two: the exponent's bits in a float64.
OCTAVES = 2048
_SCALE_OF_OCTAVE = np.ldexp(1.0, 1023 - np.arange(OCTAVES))
# Values with this many empty octaves between them, as logits and their mask, each have a norm of their own.
_EMPTY_OCTAVES = 10
# Values this small may be zeros that rounding has left over. Only their noise can tell.
NEAR_ZERO = 1e-4


def error(one: Array, other: Array, *beside: Array | None) -> float:
    """Returns the error relative to the largest of these, so that the errors among them can be compared."""
    if one.shape != other.shape:
        return UNRELATED
    if not is_float(one):
        return float(np.count_nonzero(one != other)) / max(one.size, 1)
    bands = _norms([one, other, *(array for array in beside if array is not None)])
    if bands is None:
        return UNRELATED
    return min(max((gap / max(norms) for gap, *norms in bands if gap), default=0.0), ALMOST_UNRELATED)


def error_against(want: Array, got: Array) -> float | None:
    """Returns the error relative to the first alone, or None where there is no such ratio."""
    bands = _norms([want, got])
    if bands is None or (any(gap for gap, _, _ in bands) and not any(wanted for _, wanted, _ in bands)):
        return None
    return max((gap / (wanted or gap) for gap, wanted, _ in bands if gap), default=0.0)


def is_identical(one: Array, other: Array) -> bool:
    ours, theirs, size = as_bytes(one), as_bytes(other), 16 * _CHUNK
    return all(np.array_equal(ours[at : at + size], theirs[at : at + size]) for at in range(0, ours.size, size))


def largest_difference(one: Array, other: Array) -> float | None:
    if one.shape != other.shape:
        return None
    with np.errstate(all="ignore"):
        return max((largest(a - b) for a, b in zip(parts(one), parts(other), strict=True)), default=0.0)


def largest(array: Array) -> float:
    """Returns the largest finite magnitude."""
    return float(max((np.abs(part[np.isfinite(part)]).max(initial=0) for part in parts(array)), default=0))


def not_finite(array: Array) -> int:
    return int(array.size - np.count_nonzero(np.isfinite(array))) if is_float(array) else 0


def tolerance_of(array: Array, given: float | None) -> float:
    return 0.0 if not is_float(array) else default_tolerance(array.dtype) if given is None else given


def parts(array: Array) -> Iterator[Array]:
    """Yields the flattened array in pieces, each a copy as float64."""
    flat, wide = array.reshape(-1), np.complex128 if array.dtype.kind == "c" else np.float64
    return (flat[at : at + _CHUNK].astype(wide) for at in range(0, flat.size, _CHUNK))


def octave_of(magnitudes: Array) -> Array:
    """Returns the octave of each float64 that has no sign. Zero is in octave 0."""
    return magnitudes.view(np.int64) >> 52


def _norms(arrays: list[Array]) -> list[list[float]] | None:
    """Returns, for each band of magnitudes, the norm of the first two's difference and then of each array.

    It is None if those two have NaNs or infinities in different places.
    """
    squares = np.zeros((len(arrays) + 1, OCTAVES))  # Each relative to its octave, so that none overflows.
    for pieces in zip(*map(parts, arrays), strict=True):
        is_not_finite = [~np.isfinite(piece) for piece in pieces]
        either = is_not_finite[0] | is_not_finite[1]
        if not np.array_equal(pieces[0][either], pieces[1][either], equal_nan=True):
            return None
        for piece, where in zip(pieces, is_not_finite, strict=True):
            piece[where] = 0
        octaves = octave_of(reduce(np.maximum, map(np.abs, pieces)))
        scale = _SCALE_OF_OCTAVE[octaves]
        for piece in pieces:
            piece *= scale
        for row, values in zip(squares, [pieces[0] - pieces[1], *pieces], strict=True):
            row += np.bincount(octaves, (values * values.conj()).real, OCTAVES)
    filled = np.flatnonzero(squares.any(axis=0))
    bands = np.split(filled, np.flatnonzero(np.diff(filled) > _EMPTY_OCTAVES) + 1) if filled.size else []
    bands = [band for band in bands if band is bands[-1] or band[-1] > octave_of(np.array(NEAR_ZERO))]
    return [np.sqrt(squares[:, band] @ 4.0 ** (band - band[-1])).tolist() for band in bands]

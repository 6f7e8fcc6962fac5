"""How far arrays are from each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Array, as_bytes, default_tolerance, is_float
from ..evidence import UNRELATED, OutputCheck

# Arrays are widened this many elements at a time, so that comparing needs little memory.
_CHUNK = 1 << 18
_ALMOST_UNRELATED = 0.999 * UNRELATED  # For a value whose sign is wrong.


def error(one: Array, other: Array, *beside: Array | None) -> float:
    """Relative to the largest of these, so that the errors among one set of arrays can be compared."""
    if one.shape != other.shape:
        return UNRELATED
    if not is_float(one):
        return float(np.count_nonzero(one != other)) / max(one.size, 1)
    norms = _norms([one, other, *(array for array in beside if array is not None)])
    return UNRELATED if norms is None else min(norms[0] / max(norms[1:]), _ALMOST_UNRELATED) if norms[0] else 0.0


def error_against(want: Array, got: Array) -> float | None:
    """Relative to the first alone. None where there is no such ratio."""
    norms = _norms([want, got])
    return None if norms is None or (norms[0] and not norms[1]) else norms[0] and norms[0] / norms[1]


def is_identical(one: Array, other: Array) -> bool:
    ours, theirs, size = as_bytes(one), as_bytes(other), 16 * _CHUNK
    return all(np.array_equal(ours[at : at + size], theirs[at : at + size]) for at in range(0, ours.size, size))


def largest_difference(one: Array, other: Array) -> float | None:
    if one.shape != other.shape:
        return None
    with np.errstate(all="ignore"):
        gaps = (np.abs(a - b) for a, b in zip(_parts(one), _parts(other), strict=True))
        return float(max((gap[np.isfinite(gap)].max(initial=0) for gap in gaps), default=0))


def not_finite(array: Array) -> int:
    return int(array.size - np.count_nonzero(np.isfinite(array))) if is_float(array) else 0


def tolerance_of(array: Array, given: float | None) -> float:
    return 0.0 if not is_float(array) else default_tolerance(array.dtype) if given is None else given


def checks(
    names: Sequence[str],
    compiled: Sequence[Array],
    reference: Sequence[Array],
    wide: Sequence[Array] | None,
    nudged: Sequence[Array] | None,
    tolerance: float | None,
) -> list[OutputCheck]:
    made = []
    for number, (ours, plain) in enumerate(zip(compiled, reference, strict=True)):
        exact = wide[number] if wide else None
        made.append(
            OutputCheck(
                number=number,
                name=(names[number] if number < len(names) else "") or f"output {number}",
                type=f"{ours.dtype}{list(ours.shape)}",
                size=ours.size,
                is_float=is_float(ours),
                tolerance=tolerance_of(ours, tolerance),
                error=error(ours, plain, exact),
                absolute=largest_difference(ours, plain),
                not_finite=(not_finite(ours), not_finite(plain), not_finite(plain if exact is None else exact)),
                compiled_wide=None if exact is None else error(ours, exact, plain),
                reference_wide=None if exact is None else error(plain, exact, ours),
                moved=error(plain, nudged[number], ours) % UNRELATED if nudged else 0.0,
            )
        )
    return made


def _norms(arrays: list[Array]) -> list[float] | None:
    """Of the first two's difference, and then of each, on one scale. None if those two are not finite alike."""
    sizes = (np.abs(part[np.isfinite(part)]).max(initial=0) for array in arrays for part in _parts(array))
    largest, squares = max(sizes, default=0) or 1, np.zeros(len(arrays) + 1)
    for parts in zip(*map(_parts, arrays), strict=True):
        finite = np.isfinite(parts[0])
        if not np.array_equal(parts[0][~finite], parts[1][~finite], equal_nan=True) or not_finite(parts[1][finite]):
            return None
        scaled = [np.where(np.isfinite(part), part, 0) / largest for part in parts]
        squares += [np.sum(np.abs(part) ** 2) for part in (scaled[0] - scaled[1], *scaled)]
    return list(map(float, np.sqrt(squares)))


def _parts(array: Array) -> Iterator[Array]:
    flat, wide = array.reshape(-1), np.complex128 if array.dtype.kind == "c" else np.float64
    return (flat[at : at + _CHUNK].astype(wide) for at in range(0, flat.size, _CHUNK))

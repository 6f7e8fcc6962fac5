"""Judges outputs that are not the baseline's: by how far the baseline's own move, and by the references."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import arrays
from ..arrays import Array
from ..evidence import ALIKE, UNRELATED, Accuracy
from . import errors
from .checks import checks
from .examining import STILL
from .expected import PLAIN, WIDE
from .noise import Noise

# A setting is as accurate as the baseline within this factor.
_AS_ACCURATE = 2.0


def accuracy(
    outputs: Sequence[Array], folder: Path, noises: Sequence[Noise], differing: Sequence[int], tolerance: float | None
) -> Accuracy | None:
    """Judges the outputs whose numbers are in `differing`. Returns None if any has another shape."""
    baseline = arrays.Saved(folder)
    if [array.shape for array in baseline] != [array.shape for array in outputs]:
        return None
    limits = [errors.tolerance_of(array, tolerance) for array in baseline]
    gaps = {n: errors.error(baseline[n], outputs[n]) for n in differing}
    is_noise = {
        n: gap < UNRELATED
        and gap <= ALIKE * noises[n].moved
        and not noises[n].strays(baseline[n], outputs[n], limits[n]).count
        for n, gap in gaps.items()
    }
    worst = max(differing, key=lambda n: (not is_noise[n], gaps[n]))
    found = Accuracy(noises[worst].moved, all(is_noise.values()))
    if not arrays.is_saved(folder / PLAIN):
        return found
    plain = arrays.Saved(folder / PLAIN)
    wide = arrays.Saved(folder / WIDE) if arrays.is_saved(folder / WIDE) else None
    theirs, ours = (checks((), side, plain, wide, noises, tolerance) for side in (baseline, outputs))

    def is_as_accurate(n: int) -> bool:
        if is_noise[n] or n >= len(plain):  # A value that was sent to a callback has no reference.
            return is_noise[n]
        own, other = ours[n].compiled_wide, theirs[n].compiled_wide
        if own is None or other is None or not ours[n].is_float:
            return not ours[n].differs
        # A wrong baseline is no standard, so it must also be within reach of rounding.
        return own <= max(_AS_ACCURATE * other, limits[n]) and (ours[n].is_rounding or not ours[n].differs)

    wrong = [check.number for check in theirs if check.is_unexplained]
    restores = all(
        not ours[n].strays and ours[n].error <= max(limits[n], STILL * min(theirs[n].error, 1)) for n in wrong
    )
    restores = restores and not any(check.is_unexplained for check in ours if check.number not in wrong)
    found = replace(found, is_as_accurate=all(map(is_as_accurate, differing)), restores=bool(wrong) and restores)
    if worst >= len(plain):
        return found
    wide_errors = theirs[worst].compiled_wide, ours[worst].compiled_wide
    return replace(
        found,
        errors=(theirs[worst].error, ours[worst].error),
        wide_errors=None if wide_errors[0] is None or wide_errors[1] is None else (wide_errors[0], wide_errors[1]),
    )

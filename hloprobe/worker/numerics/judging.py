"""Judges outputs that are not the baseline's: by how far the baseline's own move, and by the references."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import arrays
from ..arrays import Array
from ..evidence import ALIKE, UNRELATED, Accuracy
from ..protocol import Unit, write_json
from . import errors
from .examining import PLAIN, STILL, WIDE

_MOVED, _DRAWS = "moved.json", 3
# A setting is as accurate as the baseline within this factor.
_AS_ACCURATE = 2.0


def save_movement(unit: Unit, folder: Path) -> None:
    """How far each output moves when the inputs do, by one unit in the last place."""
    saved = arrays.Saved(folder)
    draws = [list(map(errors.error, saved, unit.nudged_outputs(seed))) for seed in range(_DRAWS)]
    write_json(
        folder / _MOVED,
        [max(moves, key=lambda move: move % UNRELATED) % UNRELATED for moves in zip(*draws, strict=True)],
    )


def accuracy(outputs: Sequence[Array], folder: Path, tolerance: float | None) -> Accuracy | None:
    """None until the baseline's movement has been saved."""
    baseline = arrays.Saved(folder)
    if not (folder / _MOVED).is_file() or [a.shape for a in baseline] != [a.shape for a in outputs]:
        return None
    moved, gaps = json.loads((folder / _MOVED).read_text()), list(map(errors.error, baseline, outputs))
    limits = [errors.tolerance_of(array, tolerance) for array in baseline]
    worst = max(
        range(len(gaps)), key=lambda n: (gaps[n] > max(limits[n], ALIKE * moved[n]), gaps[n] > limits[n], gaps[n])
    )
    differing = [n for n in range(len(gaps)) if gaps[n] > limits[n] or n == worst]
    found = Accuracy(moved[worst], all(gaps[n] < UNRELATED and gaps[n] <= ALIKE * moved[n] for n in differing))
    if not arrays.is_saved(folder / PLAIN):
        return found
    plain = arrays.Saved(folder / PLAIN)
    wide = arrays.Saved(folder / WIDE) if arrays.is_saved(folder / WIDE) else None
    theirs, ours = (
        [replace(check, moved=moved[check.number]) for check in errors.checks((), side, plain, wide, None, tolerance)]
        for side in (baseline, outputs)
    )

    def is_as_accurate(n: int) -> bool:
        if gaps[n] < UNRELATED and gaps[n] <= ALIKE * moved[n]:
            return True
        own, other = ours[n].compiled_wide, theirs[n].compiled_wide
        if own is None or other is None or not ours[n].is_float:
            return not ours[n].differs
        # A wrong baseline is no standard, so it must also be within reach of rounding.
        return own <= max(_AS_ACCURATE * other, limits[n]) and (ours[n].is_rounding or not ours[n].differs)

    wrong = [check.number for check in theirs if check.is_unexplained]
    restores = all(ours[n].error <= max(limits[n], STILL * min(theirs[n].error, 1)) for n in wrong)
    restores = restores and not any(check.is_unexplained for check in ours if check.number not in wrong)
    wide_errors = theirs[worst].compiled_wide, ours[worst].compiled_wide
    return replace(
        found,
        is_as_accurate=all(map(is_as_accurate, differing)),
        restores=bool(wrong) and restores,
        errors=(theirs[worst].error, ours[worst].error),
        wide_errors=None if wide_errors[0] is None or wide_errors[1] is None else (wide_errors[0], wide_errors[1]),
    )

"""Compares a setting's outputs with the baseline's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from . import arrays
from .arrays import Array
from .evidence import UNRELATED, Accuracy
from .messages import CheckOutputs, Outputs
from .numerics import errors, judging
from .protocol import Unit


def check(units: Sequence[Unit], request: CheckOutputs) -> Outputs:
    each = [_check(unit, Path(request.folder, str(number)), request) for number, unit in enumerate(units)]
    worst = max(each, key=_severity, default=Outputs(0.0, True, "", 0))
    if worst.accuracy:
        worst = replace(worst, accuracy=_together(worst.accuracy, [own for own in each if not own.within]))
    lost = next(filter(None, (own.all_nan for own in each)), "")
    return replace(worst, count=sum(own.count for own in each), all_nan=lost)


def compare(
    expected: Sequence[Array], actual: Sequence[Array], tolerance: float | None, names: Sequence[str] = ()
) -> Outputs:
    if len(expected) != len(actual):
        return Outputs(
            None, False, f"there are {len(actual)} outputs, against the baseline's {len(expected)}", len(actual)
        )
    worst = Outputs(0.0, True, "", len(actual))
    for number, (want, got) in enumerate(zip(expected, actual, strict=True)):
        error, problem = _error(want, got, errors.tolerance_of(want, tolerance))
        detail = f"{_name(names, number)} ({want.dtype}{list(want.shape)}) {problem}" if problem else ""
        worst = max(worst, Outputs(error, not problem, detail, len(actual)), key=_severity)
    return worst


def _check(unit: Unit, folder: Path, request: CheckOutputs) -> Outputs:
    if request.save:
        arrays.save_all(folder, unit.outputs())
    saved, first = arrays.Saved(folder), unit.outputs()
    found = compare(saved, first, request.tolerance, unit.output_names)
    if request.save:
        lost = (
            n
            for n, array in enumerate(saved)
            if array.size and arrays.is_float(array) and np.isnan(array.flat[0]) and np.isnan(array).all()
        )
        return replace(found, all_nan=next((_name(unit.output_names, number) for number in lost), ""))
    # Without its copies, a program can overwrite its inputs or constants, and be right only once.
    expected: Sequence[Array] = saved if found.within else [np.array(array) for array in first]
    del first
    second = compare(expected, unit.outputs(), request.tolerance, unit.output_names)
    if not second.within:
        return (
            replace(second, detail=f"on a second call, {second.detail}", is_steady=False)
            if found.within
            else replace(found, is_steady=False)
        )
    return found if found.within else replace(found, accuracy=judging.accuracy(expected, folder, request.tolerance))


def _together(worst: Accuracy, differing: list[Outputs]) -> Accuracy:
    each = [own.accuracy or Accuracy(0.0, False) for own in differing]
    return replace(
        worst,
        is_within_noise=all(own.is_within_noise for own in each),
        is_as_accurate=all(own.is_as_accurate or own.is_within_noise for own in each),
        restores=any(own.restores for own in each) and all(own.restores or own.is_within_noise for own in each),
    )


def _name(names: Sequence[str], number: int) -> str:
    return f"`{names[number]}`" if number < len(names) and names[number] else f"output {number}"


def _severity(outputs: Outputs) -> tuple[bool, float]:
    return not outputs.within, math.inf if outputs.error is None else outputs.error


def _error(want: Array, got: Array, tolerance: float) -> tuple[float | None, str | None]:
    """The norm of the error over the norm of `want`, and what is wrong if that is too much."""
    if want.shape != got.shape or want.dtype != got.dtype:
        return None, f"became {got.dtype}{list(got.shape)}"
    if errors.is_identical(want, got):
        return 0.0, None
    error, largest = errors.error_against(want, got), errors.largest_difference(want, got) or 0
    if not arrays.is_float(want):
        wrong = np.count_nonzero(want != got)
        if want.size == 1:
            return error, f"is {got.item()}, where the baseline's is {want.item()}"
        return error, f"differs in {wrong:,} of {want.size:,} elements, by up to {largest:.3g}"
    if errors.error(want, got) == UNRELATED:
        return None, "has NaNs or infinities in other places"
    if error is None:
        return None, f"is no longer zero, but up to {largest:.2g}"
    beyond = (
        f"has a relative error of {error:.2g}, beyond the tolerance of {tolerance:g}, and is off by up to {largest:.2g}"
    )
    return error, beyond if error > tolerance else None

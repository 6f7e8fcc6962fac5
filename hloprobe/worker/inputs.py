"""Reads the arrays that --inputs gives, and refuses any that the parameter cannot hold."""

import re
import zipfile
import zlib
from collections.abc import Sequence

import numpy as np

from .arrays import Array, dtype_of
from .protocol import Refusal

_REMEDY = "Write one array a parameter, in order or by name: numpy.savez(FILE, a, b), or numpy.savez(FILE, a=a, b=b)."


def read_inputs(
    path: str, types: Sequence[tuple[str, Sequence[int]]], names: Sequence[Sequence[str]], notes: list[str]
) -> list[Array]:
    """A parameter may go by several names. A size of -1 accepts any."""
    try:
        with np.load(path) as archive:
            given = {key: np.asarray(archive[key]) for key in archive.files}
    except (OSError, ValueError, TypeError, EOFError, AttributeError, zipfile.BadZipFile, zlib.error) as error:
        raise Refusal(f"Cannot read {path} as an .npz file ({error}). {_REMEDY}") from None
    if len(given) != len(types):
        raise Refusal(f"{path} holds {len(given)} arrays, but the program takes {len(types)}. {_REMEDY}")
    keys = _in_order(list(given), names, path, notes)
    return [_fitted(given[key], *kind, f"`{key}` in {path}") for key, kind in zip(keys, types, strict=True)]


def _in_order(keys: list[str], names: Sequence[Sequence[str]], path: str, notes: list[str]) -> list[str]:
    positions = {f"arr_{at}": {at} for at in range(len(names))}
    for at, own in enumerate(names):
        for name in own:
            for spelling in (name, re.sub(r"\.\d+$", "", name)):  # XLA numbers its names.
                positions.setdefault(spelling, set()).add(at)
    matched = {key: min(positions[key]) for key in keys if len(positions.get(key, ())) == 1}
    if len(set(matched.values())) == len(keys):
        return sorted(keys, key=matched.__getitem__)
    listed = ", ".join(own[0] if own else f"number {at}" for at, own in enumerate(names[:12]))
    if any(keys[at] != key for key, at in matched.items()):
        raise Refusal(
            f"Only some names in {path} are parameters, and those are in another order: it has {', '.join(keys[:12])},"
            f" and the program takes {listed}. {_REMEDY}"
        )
    if len(keys) > 1:
        notes.append(f"The names in {path} are not the parameters', so its arrays were taken in order, as {listed}.")
    return keys


def _fitted(array: Array, name: str, shape: Sequence[int], label: str) -> Array:
    dtype, is_whole = dtype_of(name), "int" in name or name == "bool"
    fits = array.ndim == len(shape) and all(b in (a, -1) for a, b in zip(array.shape, shape, strict=True))
    # NumPy saves bfloat16 and its like as plain bytes.
    is_raw = array.dtype.kind == "V" and array.dtype.itemsize == dtype.itemsize and dtype.isbuiltin != 1
    kinds = "biu" if "int" in name else "biufc" if "complex" in name else "biuf"
    if not fits or not (is_raw or array.dtype.kind in kinds):
        found = f"{array.dtype}{list(array.shape)}"
        raise Refusal(f"{label} is {found}, but the parameter is {name}{list(shape)}. {_REMEDY}")
    if is_raw or array.dtype == dtype:
        return array.view(dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if is_whole:
            lost = (cast.astype(array.dtype) != array) | ((cast.astype(np.float32) < 0) != (array < 0))
        else:
            lost = np.isfinite(array) & ~np.isfinite(cast)
    if lost.any():
        raise Refusal(f"{label} holds {array[lost].flat[0]}, which the parameter's {name} cannot. Correct that value.")
    return cast

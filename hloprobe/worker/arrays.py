"""Saves, invents and compares arrays. Files are raw bytes, since .npy cannot name bfloat16."""

import json
import math
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .protocol import Json, Refusal, write_json

Array = np.ndarray[Any, Any]


def dtype_of(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes  # Both frameworks depend on it.

        found: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return found


def save_all(folder: Path, arrays: Sequence[Array]) -> None:
    write_json(folder / "arrays.json", [[array.dtype.name, array.shape] for array in arrays])
    for number, array in enumerate(arrays):
        (folder / f"{number}.bin").write_bytes(array.tobytes())


def load_all(folder: Path) -> Iterator[Array]:
    for number, (name, shape) in enumerate(json.loads((folder / "arrays.json").read_text())):
        array = unaligned(dtype_of(name), shape)
        with (folder / f"{number}.bin").open("rb") as file:
            if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
                raise Refusal(f"{file.name} is truncated. Start a new run.")
        yield array


def unaligned(dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    """On CPU, JAX borrows an aligned array in place of copying it, and cannot donate what it borrows."""
    size = math.prod(shape) * dtype.itemsize
    buffer = np.empty(size + 64, np.uint8)
    start = (8 - buffer.ctypes.data) % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


def invent(types: Sequence[tuple[str, Sequence[int]]]) -> list[Array]:
    """Seeded inputs that keep most programs finite, and most indices in range."""
    rng = np.random.default_rng(0)
    made = []
    for name, shape in types:
        if name == "bool":
            values: Array = rng.random(shape) < 0.5
        elif "int" in name:
            values = rng.integers(0, 2 if name.endswith(("t2", "t4")) else 8, shape)
        elif len(shape) >= 2:
            # Signed and scaled like a weight matrix, so that deep models do not overflow.
            values = rng.normal(0, 1, shape) / math.sqrt(min(max(math.prod(shape[:-1]), 1), 4096))
        else:
            # Positive, since vectors and scalars are often variances, rates or step sizes.
            values = rng.uniform(0.1, 1.0, shape)
        made.append(np.asarray(values).astype(dtype_of(name)))
    return made


def read_inputs(path: str, types: Sequence[tuple[str, Sequence[int]]]) -> list[Array]:
    """A size of -1 accepts any."""
    remedy = "Write one array a parameter, in order: numpy.savez(FILE, a, b)."
    try:
        with np.load(path) as archive:
            given = [archive[name] for name in archive.files]
    except (OSError, ValueError, TypeError, EOFError, AttributeError, zipfile.BadZipFile) as error:
        raise Refusal(f"Cannot read {path} as an .npz file ({error}). {remedy}") from None
    if len(given) != len(types):
        raise Refusal(f"{path} holds {len(given)} arrays, but the program takes {len(types)}. {remedy}")
    arrays = []
    for number, (array, (name, shape)) in enumerate(zip(given, types, strict=True)):
        dtype = dtype_of(name)
        fits = array.ndim == len(shape) and all(b in (a, -1) for a, b in zip(array.shape, shape, strict=True))
        raw = array.dtype.kind == "V" and array.dtype.itemsize == dtype.itemsize  # How NumPy saves bfloat16.
        if not fits or not (raw or array.dtype.kind in ("biu" if "int" in name else "biufc")):
            found = f"{array.dtype}{list(array.shape)}"
            raise Refusal(f"Array {number} of {path} is {found}, but the parameter is {name}{list(shape)}. {remedy}")
        arrays.append(array.view(dtype) if raw else array.astype(dtype))
    return arrays


def compare(expected: Iterable[Array], actual: Sequence[Array], tolerance: float | None) -> Json:
    expected = list(expected)
    if len(expected) != len(actual):
        detail = f"there are {len(actual)} outputs, against the baseline's {len(expected)}"
        return {"error": None, "within": False, "detail": detail, "count": len(actual)}
    worst: Json = {"error": 0.0, "within": True, "detail": ""}
    for number, (want, got) in enumerate(zip(expected, actual, strict=True)):
        error, problem = _error(want, got)
        limit = _default_tolerance(want.dtype) if tolerance is None else tolerance
        if problem is None and error is not None and error > limit:
            problem = f"has a relative error of {error:.2g}, beyond the tolerance of {limit:g}"
        detail = f"output {number} ({want.dtype}{list(want.shape)}) {problem}" if problem else ""
        worst = max(worst, {"error": error, "within": not problem, "detail": detail}, key=severity)
    return {**worst, "count": len(actual)}


def severity(result: Json) -> tuple[bool, float]:
    return not result["within"], math.inf if result["error"] is None else result["error"]


def _default_tolerance(dtype: np.dtype[Any]) -> float:
    width = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
    return {8: 1e-9, 4: 1e-4}.get(width, 2e-2)


def _error(want: Array, got: Array) -> tuple[float | None, str | None]:
    """The norm of the error over the norm of `want`, and any difference that no tolerance excuses."""
    if want.shape != got.shape or want.dtype != got.dtype:
        return None, f"became {got.dtype}{list(got.shape)}"
    if want.tobytes() == got.tobytes():
        return 0.0, None
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        a, b = want.astype(wide).ravel(), got.astype(wide).ravel()
        finite = np.isfinite(a)
        if not np.array_equal(finite, np.isfinite(b)) or not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return None, "has NaNs or infinities in other places"
        a, b = a[finite], b[finite]
        scale = max(np.abs(a).max(initial=0), np.abs(b).max(initial=0)) or 1.0
        gap, size = np.linalg.norm(a / scale - b / scale), np.linalg.norm(a / scale)
    error = float(gap / size) if size else None if gap else 0.0
    if "float" not in want.dtype.name and "complex" not in want.dtype.name:
        wrong = np.count_nonzero(want != got)
        return error, f"differs in {wrong} of {want.size} integers" if wrong else None
    return error, "is no longer zero" if error is None else None

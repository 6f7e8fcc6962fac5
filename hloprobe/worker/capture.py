"""Runs a workload once, and saves the programs that take its time, with their arguments."""

import importlib
import importlib.abc
import importlib.util
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from . import sources
from .protocol import Json, Refusal

# Variables that change compiling or running. Others may be secrets, and stay out of the run.
_RELEVANT = ("XLA_", "JAX_", "TF_", "CUDA_", "LIBTPU_", "OMP_", "MKL_", "OPENBLAS_", "KERAS_", "NVIDIA_")
_SET_BY_IMPORT = ("TF_CPP_MIN_LOG_LEVEL", "TF_CPP_VMODULE")
# A script's modules are kept while they take this share of its time in XLA, up to MAX_UNITS.
MIN_SHARE = 0.02
MAX_UNITS = 8
MAX_HELD_BYTES = 4 << 30


class Captured(BaseException):
    """Stops a call that has shown all that is needed, before it runs or donates anything."""


@dataclass(eq=False)
class Seen:
    """A program that the workload ran."""

    framework: str
    name: str
    occurrence: int  # Among programs of this name, in the order that they were compiled.
    save: Callable[["Seen", Path], Json]
    arrays: list[Any] | None = None  # Its arguments, on the host.
    seconds: list[float] = field(default_factory=list)

    @property
    def total(self) -> float:
        # The lower median, because a first call includes warming up.
        return len(self.seconds) * statistics.median_low(self.seconds) if self.seconds else 0.0


class Recorder:
    """What a framework's hooks report to."""

    def __init__(self, only: str | None = None) -> None:
        self.only = only
        self.seen: list[Seen] = []
        self.notes: list[str] = []
        self.is_jitted: bool | None = None  # Whether a workload's function came jitted.
        self.traced = False  # What fails after that is no fault in the form of the workload.

    def add(self, framework: str, name: str, save: Callable[[Seen, Path], Json]) -> Seen:
        self.seen.append(Seen(framework, name, sum(s.name == name for s in self.seen), save))
        return self.seen[-1]

    def wants(self, seen: Seen) -> bool:
        return self.only is None or self.only in (seen.name, seen.name.removeprefix("jit_"))

    def hold(self, seen: Seen, copy: Callable[[], list[Any]]) -> None:
        """Keeps one call's arguments. When memory is short, those of the cheapest programs go."""
        if seen.arrays is not None or not self.wants(seen):
            return
        if seen.seconds and seen.total < MIN_SHARE * sum(s.total for s in self.seen):
            return
        seen.arrays = copy()
        held = {s: sum(a.nbytes for a in s.arrays) for s in self.seen if s.arrays and s is not seen}
        for cheapest in sorted(held, key=lambda s: s.total)[:-MAX_UNITS]:
            if sum(held.values()) > MAX_HELD_BYTES:
                cheapest.arrays, held[cheapest] = None, 0


def capture(source: Json, folder: Path) -> Json:
    before, directory = dict(os.environ), os.getcwd()
    recorder = Recorder(source.get("module"))
    if source["kind"] == "script":
        with ExitStack() as hooks:
            hooks.enter_context(_on_import("jax", lambda: hooks.enter_context(_side("jax").watching(recorder))))
            watch = lambda: hooks.enter_context(_side("tensorflow").watching(recorder))  # noqa: E731
            hooks.enter_context(_on_import("tensorflow", watch))
            sources.run_script(source)
    elif source["kind"] == "function":
        record_function(*sources.load_workload(source), recorder, source)
    else:
        framework = "tensorflow" if source["kind"] == "saved_model" else "jax"
        try:
            side = _side(framework)
        except ModuleNotFoundError as error:
            raise sources.refusal(error, f"Importing {framework} failed", "") from None
        side.record_file(source, recorder)
    manifest = _save(recorder, source, folder)
    if source["kind"] in ("script", "function"):
        os.chdir(directory)
        manifest |= {"main_file": sources.main_file(source), "is_jitted": recorder.is_jitted}
    changed = {k: v for k, v in os.environ.items() if k.startswith(_RELEVANT) and before.get(k) != v}
    return {**manifest, "env": {k: v for k, v in changed.items() if k not in _SET_BY_IMPORT}}


def capture_here(fn: Any, args: tuple[Any, ...], source: Json, folder: Path) -> Json:
    """For a function that exists only in this process. Nothing is run, and no argument is donated."""
    recorder, before = Recorder(), os.environ.get("TF_XLA_FLAGS")
    record_function(fn, args, recorder, source)
    manifest = _save(recorder, source, folder)
    flags = os.environ.pop("TF_XLA_FLAGS", None)
    os.environ.update({} if before is None else {"TF_XLA_FLAGS": before})
    return {**manifest, "env": {"TF_XLA_FLAGS": flags} if flags != before else {}}


def record_function(fn: Any, args: tuple[Any, ...], recorder: Recorder, source: Json) -> None:
    bases = {base.__module__.partition(".")[0] for base in type(fn).__mro__}
    keras_on_tf = "keras" in bases and sys.modules["keras"].backend.backend() == "tensorflow"
    if bases & {"tensorflow", "tf_keras"} or keras_on_tf:
        framework = "tensorflow"
    else:
        # TensorFlow imports jax where it finds it, so ask what the function itself refers to.
        names = [getattr(value, "__name__", "") for value in getattr(fn, "__globals__", {}).values()]
        roots = {name.partition(".")[0] for name in names if isinstance(name, str)}
        framework = "tensorflow" if "tensorflow" in roots and "jax" not in roots else "jax"
    try:
        _side(framework).record_function(fn, args, recorder, source)
    except Refusal:
        raise
    except Exception as error:
        if recorder.seen or recorder.traced:
            raise
        raise sources.refusal(error, "Tracing fn(*args) failed", sources.EXAMPLE) from None


def _save(recorder: Recorder, source: Json, folder: Path) -> Json:
    ran = [seen for seen in recorder.seen if seen.arrays is not None]
    if not ran:
        if names := sorted({seen.name for seen in recorder.seen if not recorder.wants(seen)}):
            raise Refusal(f"No module is named `{recorder.only}`. Pick one of: {', '.join(names)}.")
        raise Refusal(
            "The workload compiled nothing with XLA in its own process."
            " Use jax.jit, or tf.function or Keras with jit_compile=True."
        )
    ran.sort(key=lambda seen: -seen.total)
    total = sum(seen.total for seen in ran)
    kept = [s for s in ran if s.framework == ran[0].framework and s.total >= MIN_SHARE * total][:MAX_UNITS]
    # In the order of the script, which two interpreters agree on.
    kept = sorted(kept or ran[:MAX_UNITS], key=recorder.seen.index)
    if source.get("keep") and source["kind"] == "script":  # A patched copy, whose programs take other shares.
        kept = [
            seen for seen in recorder.seen if seen in ran and [seen.name, seen.occurrence] in source["keep"]
        ] or kept
    if source["kind"] == "script":
        share = sum(seen.total for seen in kept) / sum(seen.total for seen in recorder.seen)
        recorder.notes.append(
            f"The script ran {len(recorder.seen)} modules. The {len(kept)} measured here took {share:.0%} of"
            " its time in XLA; each counts as often as the script called it."
        )
    units: list[Json] = []
    for number, seen in enumerate(kept):
        unit = seen.save(seen, folder / str(number))
        same = sum(other["fingerprint"] == unit["fingerprint"] for other in units)
        safe = "".join(c if c.isascii() and c.isalnum() else "_" for c in seen.name[:60])
        unit["id"] = f"{safe}-{unit['fingerprint'][:8]}" + (f"-{same}" if same else "")
        (folder / str(number)).rename(folder / unit["id"])
        units.append({**unit, "name": seen.name, "occurrence": seen.occurrence, "calls": len(seen.seconds) or 1})
    framework = kept[0].framework
    return {
        "framework": framework,
        "source": source,
        "environment": _side(framework).environment(source.get("target")),
        "units": units,
        "live": next((unit["live"] for unit in units if unit["live"]), ""),
        "notes": recorder.notes,
    }


def _side(framework: str) -> ModuleType:
    return importlib.import_module(f".{framework}.record", __package__)


@contextmanager
def _on_import(package: str, then: Callable[[], object]) -> Iterator[None]:
    """Waits for the script's own import, since it may set variables that the import reads."""

    class Finder(importlib.abc.MetaPathFinder):
        def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
            if name != package:
                return None
            sys.meta_path.remove(self)
            spec: Any = importlib.util.find_spec(name)
            if spec and spec.loader:
                execute = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (execute(module), then())
            return spec

    finder = Finder()
    if package in sys.modules:
        then()
    else:
        sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

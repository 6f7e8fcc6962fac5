"""A run being measured: its interpreters, its scratch space and its limits."""

import os
import platform
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from hloprobe.analysis.arguments import bound_parameters
from hloprobe.dump.logs import PASS_LOGGING
from hloprobe.harness import flags
from hloprobe.harness.processes import Nursery, Worker, cores, free_memory
from hloprobe.hlo.module import Module
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import Setting

T = TypeVar("T")
R = TypeVar("R")
Say = Callable[[str], None]

# Without these, libtpu and TensorFlow ask a cloud metadata server who they are.
OFFLINE = {"TPU_SKIP_MDS_QUERY": "1", "NO_GCE_CHECK": "true"}
BASELINE_SECONDS = 3600.0


class Lab:
    def __init__(self, run: RunFolder, say: Say, started: float | None = None) -> None:
        self.run, self.say, self.host = run, say, platform.node()
        self.options = run.header.options
        self.started = started or time.monotonic()
        self.scratch = run.path.resolve() / "scratch"
        # What the baseline needs; the settings' limits scale with it.
        self.compile_seconds: float | None = None
        self.call_seconds: float | None = None
        self.worker_memory = 0
        self.compares_outputs = True
        self.scheduler: str | None = None
        self._nurseries: dict[Any, Nursery] = {}
        self._manifests: dict[int, dict[str, Any]] = {}
        self._lock, self._closed = threading.Lock(), False

    def __enter__(self) -> "Lab":
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for nursery in self._nurseries.values():
            nursery.close()

    @property
    def platform(self) -> str:
        return self.run.captures[0].environment.platform

    @property
    def has_device(self) -> bool:
        return not self.run.header.compile_only

    def time_left(self) -> float:
        budget = self.options.budget
        return float("inf") if budget is None else budget - self.elapsed()

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def compile_limit(self) -> float:
        if self.compile_seconds is None:
            return self.options.timeout or BASELINE_SECONDS
        if self.options.objective == "compile-time":  # A much slower compile cannot win.
            return self.options.timeout or max(10.0, 3 * self.compile_seconds)
        return self.options.timeout or max(60.0, 20 * self.compile_seconds)

    def call_limit(self) -> float:
        if self.call_seconds is None:
            return self.options.timeout or BASELINE_SECONDS
        return self.options.timeout or max(5.0, 100 * self.call_seconds)

    def room(self, most: int) -> int:
        """How many workers may live at once. A TPU takes one process, and so does libtpu's lock file."""
        if self.platform == "tpu":
            return 1
        return max(1, min(most, free_memory() // max(2 * self.worker_memory, 1)))

    def note(self, text: str) -> None:
        if text not in self.run.header.notes:
            self.run.header.notes.append(text)
            self.run.save_header()

    def add(self, settings: Iterable[Setting]) -> list[Setting]:
        """Plans the settings that are new, and returns all of them as the run has them."""
        planned = {setting.name: setting for setting in self.run.header.settings}
        kept = [planned.setdefault(setting.name, setting) for setting in settings]
        self.run.header.settings = list(planned.values())
        self.run.save_header()
        return list({setting.name: setting for setting in kept}.values())

    def promote(self, settings: Iterable[Setting]) -> list[Setting]:
        """Makes trials into settings that get a verdict."""
        names = {setting.name for setting in self.add(settings)}
        header = self.run.header
        header.settings = [replace(s, trial=False) if s.name in names else s for s in header.settings]
        self.run.save_header()
        return [setting for setting in header.settings if setting.name in names]

    def nursery(self, python: str, framework: str | None, env: dict[str, str]) -> Nursery:
        """Variables may be read at import, so each set of them has an interpreter of its own."""
        env = {key: value for key, value in env.items() if key != "XLA_FLAGS"}
        key = python, framework, tuple(sorted(env.items()))
        with self._lock:
            if self._closed:
                raise KeyboardInterrupt
            if key not in self._nurseries:
                preload = [f".{framework}.replay"] if framework else []
                defaults = {
                    **OFFLINE,
                    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
                    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
                    "TPU_LOG_DIR": "disabled",
                }
                target = (self.run.header.source.get("target") or {}).get("env", {})
                logging = {**PASS_LOGGING, **{k: v for k, v in env.items() if k == "TF_CPP_VMODULE"}}
                whole = {**defaults, **os.environ, **target, **env, **logging, "XLA_FLAGS": self.run.header.xla_flags}
                self._nurseries[key] = Nursery(
                    python, [".server", *preload], whole, self.run.header.directory, self.scratch
                )
            return self._nurseries[key]

    def xla_flags(self, setting: Setting, extra: Iterable[str] = ()) -> str:
        header, capture = self.run.header, self.run.captures[setting.capture]
        base = header.xla_flags if capture.base_flags is None else capture.base_flags
        if (set_by_workload := capture.env.get("XLA_FLAGS")) is not None:
            own = flags.users_flags(set_by_workload)
            base = own if base in own else f"{base} {own}"
        return flags.joined(base, [*header.common_flags, *flags.setting_flags(setting), *extra])

    def spawn(self, setting: Setting, extra_flags: Iterable[str] = ()) -> Worker:
        capture = self.run.captures[setting.capture]
        env = {**capture.env, **setting.env}
        if setting.threads:
            env |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NPROC"), str(setting.threads))
        nursery = self.nursery(self.run.header.pythons[setting.capture], capture.framework, env)
        extra = list(extra_flags)
        if self.platform == "gpu" and self.has_device and capture.framework == "jax":
            # Autotuning differs between compiles, and settings should differ only by their flags.
            (tuned := self.scratch / f"autotune-{setting.capture}").mkdir(exist_ok=True)
            extra.append(f"--xla_gpu_per_fusion_autotune_cache_dir={tuned}")
        return nursery.spawn({"XLA_FLAGS": self.xla_flags(setting, extra)}, setting.threads)

    def compile_in(
        self, worker: Worker, setting: Setting, dump: Path | None = None, reuse: bool = True, limit: float | None = None
    ) -> Any:
        if setting.capture not in self._manifests:
            self._manifests[setting.capture] = self.run.manifest(setting.capture)
        executables = self.scratch / "executables" / self.run.setting_path(setting.name).name
        executables.mkdir(parents=True, exist_ok=True)
        cuts: dict[str, list[Any]] = {}
        for cut in setting.cuts:
            cuts.setdefault(cut.unit, []).append({"ops": cut.ops, "update": cut.update})
        return worker.ask(
            "compile",
            limit or self.compile_limit(),
            folder=str(self.run.capture_path(setting.capture).resolve()),
            manifest={**self._manifests[setting.capture], "flags": flags.setting_flags(setting)},
            cuts=cuts,
            bind=bound_parameters(self.run.captures[setting.capture], setting.bind),
            xla=setting.xla,
            executables=str(executables) if reuse else None,
            dump=dump and str(dump),
        )

    def load(self, worker: Worker, setting: Setting, reuse: bool = True) -> None:
        """Makes a worker ready to be timed."""
        self.compile_in(worker, setting, reuse=reuse)
        worker.ask("warm", 2 * self.call_limit())

    def module(self, setting: str, module_id: str) -> Module:
        return self.run.dumped(setting, module_id).stage().read()

    def forget_manifests(self) -> None:
        self._manifests.clear()

    def in_parallel(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
        """Results as they arrive. Autotuning times kernels, so a real GPU compiles one at a time."""
        width = 1 if self.platform == "gpu" and self.has_device else self.room(cores())
        with ThreadPoolExecutor(width) as pool:
            futures = {pool.submit(work, item): item for item in items}
            try:
                for future in as_completed(futures):
                    yield futures[future], future.result()
            except BaseException as error:
                pool.shutdown(wait=False, cancel_futures=True)
                if not isinstance(error, Exception):
                    self.close()  # Or the pool would wait for a worker that hangs.
                raise

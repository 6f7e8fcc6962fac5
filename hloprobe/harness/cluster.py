"""Runs settings on a Dask cluster. Nothing is shared but what goes through the scheduler."""

import fcntl
import math
import os
import re
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from hloprobe.analysis.verdicts.outcomes import outcomes
from hloprobe.errors import HloprobeError
from hloprobe.harness.compiling import compile_baseline, compile_settings
from hloprobe.harness.lab import Lab
from hloprobe.harness.timing import is_open, measure
from hloprobe.run.folder import RunFolder, write_whole
from hloprobe.run.records import BASELINE, Result, Round, Setting

Files = dict[str, bytes]

# Each batch pays for its own baseline, and is what a lost worker loses.
MAX_BATCH = 6
CONNECT_SECONDS, NO_WORKER_SECONDS = 15, 600


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise HloprobeError(
            "--scheduler needs Dask, the extra hloprobe[cluster]. Run:"
            f' {sys.executable} -m pip install "dask[distributed]"'
        ) from None
    if not re.fullmatch(r"((tcp|tls|ucx|wss?)://)?[\w.\[\]:-]+:\d+", address):
        raise HloprobeError(f"No Dask scheduler can be at `{address}`. Write it as tcp://HOST:PORT.")
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HloprobeError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`."
        ) from None


def run_settings(lab: Lab, settings: list[Setting], together: bool = False) -> None:
    run, now = lab.run, outcomes(lab.run)
    if lab.options.search or run.captures[0].live:
        why = "--search" if lab.options.search else f"a program that cannot be replayed ({run.captures[0].live})"
        raise HloprobeError(f"--scheduler cannot run {why}. Leave it out to run on this machine.")
    pending = [s for s in settings if s.name not in run.results or (is_open(now[s.name]) and not now[s.name].speedup)]
    kept = [run.path / "run.json", run.setting_path(BASELINE) / "result.json", *run.capture_path(0).rglob("*")]
    kept += run.setting_path(BASELINE).glob("hlo/*/*_optimizations.txt")
    files = {path.relative_to(run.path).as_posix(): path.read_bytes() for path in kept if path.is_file()}
    with connect(lab.scheduler or "") as client:
        workers = len(client.nthreads()) or 1
        size = len(pending) if together else min(MAX_BATCH, math.ceil(len(pending) / (2 * workers)))
        # As a task and not as scattered data, so that it outlives the worker that holds it.
        shipped = client.submit(_unpacked, msgspec.msgpack.encode(files), pure=False)
        deadline = time.time() + lab.time_left()
        own_python = run.header.pythons[0] == sys.executable
        futures = [
            client.submit(
                measure_batch, shipped, [s.name for s in pending[at : at + size]], own_python, deadline, pure=False
            )
            for at in range(0, len(pending), max(size, 1))
        ]
        _collect(lab, client, futures)


def _collect(lab: Lab, client: Any, futures: list[Any]) -> None:
    """Dask runs a lost worker's batch again by itself."""
    total, last_worker = len(futures), time.monotonic()
    lab.say(f"Sent {total} batches of settings to {lab.scheduler}")
    while futures:
        time.sleep(0.5)
        for future in [future for future in futures if future.done()]:
            try:
                _merge(lab, future.result())
            except HloprobeError:
                raise
            except Exception as error:
                raise HloprobeError(
                    f"The cluster failed: {error!r}. Its workers need this version of hloprobe."
                    " What was measured is kept; add --resume."
                ) from None
            futures.remove(future)
            lab.say(f"Batch {total - len(futures)} of {total} is back")
        try:
            last_worker = time.monotonic() if client.nthreads() else last_worker
        except (OSError, RuntimeError):
            raise HloprobeError(
                f"Lost the scheduler at {lab.scheduler}. What was measured is kept; add --resume."
            ) from None
        if time.monotonic() - last_worker > min(NO_WORKER_SECONDS, lab.options.budget or math.inf):
            raise HloprobeError(f"{lab.scheduler} has no workers. Start some with `dask worker`, then add --resume.")


def _merge(lab: Lab, files: Files) -> None:
    for name, data in sorted(
        files.items(), key=lambda item: ("/hlo/" not in item[0], item[0].startswith("rounds"), item[0])
    ):
        if name.startswith("rounds/"):
            lab.run.add_round(msgspec.json.decode(data, type=Round))
        elif name.endswith("/result.json"):
            lab.run.add_result(msgspec.json.decode(data, type=Result))
        elif name.startswith("settings/") and ".." not in name.split("/"):
            write_whole(lab.run.path / name, data)


def _unpacked(packed: bytes) -> Files:
    return msgspec.msgpack.decode(packed, type=Files)


def measure_batch(files: Files, names: list[str], own_python: bool, deadline: float) -> Files:
    """Runs on a Dask worker: a small run of its own, against a baseline on this host."""
    from distributed import get_worker

    # A timing needs the whole host, however many Dask workers or threads share it.
    lock = Path(tempfile.gettempdir()) / f"hloprobe-{os.getuid()}.lock"
    with lock.open("a") as held, tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
        fcntl.flock(held, fcntl.LOCK_EX)
        if time.time() > deadline:
            return {}
        root = Path(folder)
        for name, data in files.items():
            write_whole(root / name, data)
        run = RunFolder(root)
        run.header.pythons = [sys.executable] if own_python else run.header.pythons
        run.header.options = replace(run.header.options, budget=deadline - time.time() if deadline < math.inf else None)
        with Lab(run, lambda _: None) as lab:
            try:
                compile_baseline(lab)
            except HloprobeError as error:
                raise HloprobeError(
                    f"On {lab.host}: {error}\nEvery host needs the versions and the kind of device that this one has."
                ) from None
            settings = [run.setting(name) for name in names]
            compile_settings(lab, settings)
            measure(lab, settings)
        made = {
            path.relative_to(root).as_posix(): path
            for part in ("settings", "rounds")
            for path in (root / part).rglob("*")
        }
        return {name: path.read_bytes() for name, path in made.items() if path.is_file() and name not in files}

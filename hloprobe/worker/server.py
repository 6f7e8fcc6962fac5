"""Answers the harness's messages, one JSON object a line."""

import importlib
import json
import platform
import resource
import socket
import statistics
import sys
import time
from importlib import metadata
from pathlib import Path
from types import ModuleType

from .protocol import Job, Json, Refusal, Unit

# A call shorter than this mostly measures the process waking up, so it is timed in a burst.
BURST_SECONDS = 0.002
# Below this, which cores its threads wake on matters too, and the scheduler needs longer bursts to settle that.
TINY_SECONDS, TINY_BURST_SECONDS = 0.0004, 0.007
MAX_BURST = 200
# The allocator takes several calls to stop asking the system for pages, and some programs never do.
MAX_WARM_CALLS, MAX_WARM_SECONDS, SETTLED_FAULTS = 12, 0.4, 16
# A fault takes about 2 µs in a virtual machine. At this rate faults are under 5% of a call, too little for a verdict.
HARMLESS_FAULTS_A_SECOND = 25_000


def serve(channel: socket.socket) -> None:
    session = Session()
    for line in channel.makefile("rb"):
        request = json.loads(line)
        try:
            reply = {"value": getattr(session, request.pop("do"))(**request)}
        except Refusal as refusal:
            reply = {"refusal": str(refusal)}
        except Exception as error:
            from .sources import users_traceback

            reply = {"error": users_traceback(error)}
        sys.stdout.flush()
        channel.sendall(json.dumps(reply).encode() + b"\n")


class Session:
    def __init__(self) -> None:
        self.units: list[Unit] = []
        self.side: ModuleType | None = None
        self.last: dict[str, float] = {}

    def describe(self) -> Json:
        packages = {(d.metadata["Name"] or "").lower().replace("_", "-"): d.version for d in metadata.distributions()}
        return {"python": platform.python_version(), "packages": packages}

    def devices(self, framework: str) -> Json:
        return dict(_side(framework).environment())

    def capture(self, source: Json, folder: str) -> Json:
        from .capture import capture

        return capture(source, Path(folder))

    def compile(
        self,
        folder: str,
        manifest: Json,
        cuts: Json,
        bind: Json,
        xla: bool,
        executables: str | None,
        dump: str | None,
    ) -> Json:
        self.side = _side(manifest["framework"])
        saved, dumped = (Path(path) if path else None for path in (executables, dump))
        job = Job(Path(folder), manifest, cuts, bind, xla, saved, dumped, {})
        self.units = self.side.compile_units(job)
        return job.facts

    def warm(self) -> None:
        for unit in self.units:
            spent, settled = 0.0, 0
            for call in range(MAX_WARM_CALLS):
                seconds, faults = _timed(unit)
                self.last[unit.id], spent = seconds, spent + seconds
                # A first call is slow for other reasons, which would make its faults look harmless.
                harmless = HARMLESS_FAULTS_A_SECOND * seconds if call else 0
                settled = settled + 1 if faults < max(SETTLED_FAULTS, harmless) else 0
                if spent > MAX_WARM_SECONDS or settled == (3 if spent < MAX_WARM_SECONDS / 4 else 1):
                    break

    def call(self) -> Json:
        """One sample of each unit: seconds and page faults a call."""
        samples = {}
        for unit in self.units:
            last = self.last.get(unit.id, 1.0)
            burst = min(MAX_BURST, int((TINY_BURST_SECONDS if last < TINY_SECONDS else BURST_SECONDS) / last))
            calls = [_timed(unit) for _ in range(burst + 1)][1 if burst else 0 :]
            seconds, faults = (statistics.median(column) for column in zip(*calls, strict=True))
            self.last[unit.id] = seconds
            samples[unit.id] = seconds, faults
        return samples

    def profile(self, calls: int, folder: str) -> Json:
        assert self.side
        paths = {}
        for unit in self.units:
            path = Path(folder) / f"{unit.id}.xplane.pb"
            with self.side.profiling(path):
                for _ in range(calls):
                    _timed(unit)
            paths[unit.id] = str(path)
        return paths

    def outputs(self, folder: str, save: bool, tolerance: float | None) -> Json:
        """The worst output's error against those in `folder`, where the baseline saves its own."""
        from . import arrays

        worst: Json = {"error": 0.0, "within": True, "detail": "", "count": 0}
        for number, unit in enumerate(self.units):
            if save:
                arrays.save_all(Path(folder) / str(number), unit.outputs())
            found = arrays.compare(arrays.load_all(Path(folder) / str(number)), unit.outputs(), tolerance)
            if found["within"] and not save:
                # Without its copies, a program can overwrite its inputs or constants, and be right only once.
                again = arrays.compare(arrays.load_all(Path(folder) / str(number)), unit.outputs(), tolerance)
                found = found if again["within"] else {**again, "detail": f"on a second call, {again['detail']}"}
            count = worst["count"] + found["count"]
            worst = {**max(worst, found, key=arrays.severity), "count": count}
        return worst


def _side(framework: str) -> ModuleType:
    return importlib.import_module(f".{framework}.replay", __package__)


def _timed(unit: Unit) -> tuple[float, int]:
    unit.prepare()
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    start = time.perf_counter()
    result = unit.run()
    seconds = time.perf_counter() - start
    del result
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults

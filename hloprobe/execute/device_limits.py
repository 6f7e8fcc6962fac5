"""Measures what the device can reach, once for each machine and version."""

import hashlib
from contextlib import suppress

import msgspec
import platformdirs

from hloprobe.errors import HloprobeError
from hloprobe.execute.processes import WorkerFailed
from hloprobe.execute.workers import Workers
from hloprobe.run.folder import write_json
from hloprobe.run.records import BASELINE
from hloprobe.worker.messages import DeviceLimits, MeasureLimits

_SECONDS = 60


def measured(workers: Workers) -> DeviceLimits | None:
    run, capture = workers.run, workers.run.captures[0]
    key = msgspec.json.encode([run.header.machine, capture.environment, run.results[BASELINE].xla_flags])
    file = platformdirs.user_cache_path("hloprobe") / "device-limits-2" / f"{hashlib.sha256(key).hexdigest()[:16]}.json"
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(file.read_bytes(), type=DeviceLimits)
    if workers.kept:
        workers.kept.close()  # A device may take one process at a time.
    try:
        with workers.spawn(run.setting(BASELINE)) as worker:
            limits = worker.ask(MeasureLimits(capture.framework, capture.environment.device == "cpu"), _SECONDS)
    except WorkerFailed as failure:
        run.note(f"The device's limits could not be measured: {str(failure).splitlines()[-1]}")
        return None
    with suppress(HloprobeError):  # A home that cannot be written costs only the next measurement.
        write_json(file, limits)
    return limits

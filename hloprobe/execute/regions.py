"""Makes a region of a captured program into a run of its own, in the scratch folder."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace

from hloprobe.execute.capacity import DeviceOutOfMemory
from hloprobe.execute.compiling import compile_setting
from hloprobe.execute.processes import WorkerFailed
from hloprobe.execute.workers import Workers
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE, Setting, Status
from hloprobe.worker import messages

# A region's inputs are invented, and may be ill-conditioned. The whole program's outputs are checked as usual.
_TOLERANCE = 1.0
_log = logging.getLogger(__name__)


def workers_for(workers: Workers, unit: str, tags: Sequence[str]) -> Workers | None:
    """With the region's baseline compiled. None unless it is JAX's, on one device, and runs by itself."""
    whole, manifest = workers.run, workers.run.manifest(0)
    described = next(other for other in manifest["units"] if other["id"] == unit)
    if whole.captures[0].framework != "jax" or whole.captures[0].live or len(described["devices"]) > 1:
        return None
    options = replace(whole.header.options, tolerance=_TOLERANCE)
    header = replace(whole.header, settings=[], notes=[], pythons=whole.header.pythons[:1], options=options)
    run = RunFolder.create(workers.scratch / "region", header)
    source, folder = whole.capture_path(0).resolve() / unit, run.capture_path(0) / unit
    overrides = {"overrides": described["options"].get("overrides", {})}
    alone: dict[str, object] = {"calls": 1, "shardings": None, "options": overrides, "callbacks": [], "tokens": 0}
    run.add_capture(0, manifest | {"units": [described | alone]})
    inner, [baseline] = workers.for_another(run), run.plan([Setting(BASELINE)])
    try:
        with workers.spawn(baseline) as worker:
            worker.ask(messages.Slice(str(source), list(tags), str(folder)), workers.limits.compile)
        shutil.copy(source / "tags.json", folder)
        result = compile_setting(inner, baseline)
    except (WorkerFailed, DeviceOutOfMemory) as failure:
        _log.debug("the region could not be made: %s", failure)
        return None
    if result is None or result.status is not Status.OK:
        return None
    run.add_result(replace(result, passes=whole.results[BASELINE].passes))
    return inner

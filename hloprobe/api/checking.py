"""`hloprobe check`."""

from pathlib import Path

from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.gate import Gate
from hloprobe.api import measuring
from hloprobe.errors import HloprobeError
from hloprobe.execute.opening import Request
from hloprobe.progress import Say
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE
from hloprobe.strategies import check as checking
from hloprobe.strategies.context import Context


def check(
    request: Request, against: Path, max_slowdown: float | None, max_memory_growth: float | None, say: Say
) -> Gate:
    """Compiles the workload for the device that the earlier run had, and holds it against that run."""
    if any(limit is not None and not limit >= 1 for limit in (max_slowdown, max_memory_growth)):
        raise HloprobeError("A limit is a ratio of 1 or more: 1.2 allows 20% more.")
    then = Study(RunFolder(against))
    if BASELINE not in then.run.results or 0 not in then.run.captures:
        raise HloprobeError(f"{against} has no baseline. Finish it with --resume, or sweep again.")
    if request.source and (target := then.run.header.source.get("target")):
        request.source["target"] = target
    with measuring.compiled(request, say, run_it=max_slowdown is not None) as executor:
        return checking.check(Context.of(executor.run, executor, say), then, max_slowdown, max_memory_growth)

"""Runs a request: opens its run, and follows its strategy."""

import logging
import shlex
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

from hloprobe.analysis.study import Study
from hloprobe.api.runs import Run
from hloprobe.errors import HloprobeError
from hloprobe.execute import cluster, opening
from hloprobe.execute.local import LocalExecutor
from hloprobe.execute.opening import Request
from hloprobe.execute.processes import cores
from hloprobe.progress import Say
from hloprobe.report.run_documents import patch
from hloprobe.run.folder import RunFolder, write_whole
from hloprobe.strategies import compare, fix, numerics, plan, profile
from hloprobe.strategies import sweep as sweeping
from hloprobe.strategies.context import Context

_STRATEGIES: dict[str, Callable[[Context], None]] = {
    "profile": profile.profile,
    "sweep": sweeping.sweep,
    "compare": compare.compare,
    "fix": fix.fix,
    "numerics": numerics.numerics,
}
_log = logging.getLogger(__name__)


def measured(request: Request, say: Say, strategy: Callable[[Context], None] | None = None) -> Run:
    """Runs the request's strategy to its end. The report is left to the caller, so that the answer can come first."""
    plan.check_options(request.options, cores())
    if request.scheduler:
        cluster.connect(request.scheduler).close()  # Fails before the baseline takes its time.
    # These imports take half a second, which is free while the workload is captured in another process.
    importing = threading.Thread(target=_import_early if request.in_process is None else None)
    importing.start()
    with opening.opened(request, say) as executor:
        importing.join()
        strategy = strategy or _STRATEGIES.get(executor.run.header.kind, sweeping.sweep)
        strategy(Context.of(executor.run, executor, say))
    run = Run(Study(RunFolder(executor.run.path)))
    if data := patch(run._answer):
        write_whole(run.path / "fix.patch", data)
    elif request.kind == "fix":
        (run.path / "fix.patch").unlink(missing_ok=True)  # This search has withdrawn it.
    return run


def try_report(run: Run) -> tuple[Path | None, str | None]:
    """The report's path, or else a note. Whatever goes wrong in drawing it, the measurements stand."""
    try:
        return run.report(), None
    except Exception as error:
        _log.debug("the report failed", exc_info=True)
        why = str(error) if isinstance(error, HloprobeError) else f"{type(error).__name__}: {error}."
        again = f"hloprobe report {shlex.quote(str(run.path))}"
        return None, f"The report was not written. {why} The answer does not depend on it; `{again}` tries again."


@contextmanager
def compiled(request: Request, say: Say, run_it: bool = False) -> Iterator[LocalExecutor]:
    """A baseline in a folder that goes away. A file is only compiled, since invented inputs would add nothing."""
    plan.check_options(request.options, cores())
    if request.source and request.source["kind"] == "file" and not run_it:
        request.source["compile_only"] = True
    with tempfile.TemporaryDirectory(prefix="hloprobe-") as folder:
        request.output = Path(folder) / "run"
        with opening.opened(request, say, resumable=False) as executor:
            yield executor


def _import_early() -> None:
    for name in ("scipy.special", "hloprobe.report.html"):
        with suppress(Exception):  # It fails again where it is needed, and is reported there.
            import_module(name)
    with suppress(Exception):
        import_module("hloprobe.report.graphs").warm_up()

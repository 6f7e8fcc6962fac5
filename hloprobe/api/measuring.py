"""Starts the commands that compile or time."""

import logging
import os
import shlex
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from hloprobe.analysis.study import Study
from hloprobe.api.runs import Run
from hloprobe.api.views import PathLike
from hloprobe.errors import HloprobeError
from hloprobe.execute import cluster, opening, workloads
from hloprobe.execute.local import LocalExecutor
from hloprobe.execute.opening import Request
from hloprobe.execute.processes import cores
from hloprobe.platforms import offline
from hloprobe.progress import Say, say_nothing
from hloprobe.report.run_documents import patch
from hloprobe.run.folder import RunFolder, is_run, write_whole
from hloprobe.run.records import Options
from hloprobe.strategies import compare, fix, numerics, plan, profile
from hloprobe.strategies import sweep as sweeping
from hloprobe.strategies.context import Context
from hloprobe.worker.protocol import Refusal

_STRATEGIES: dict[str, Callable[[Context], None]] = {
    "profile": profile.profile,
    "sweep": sweeping.sweep,
    "compare": compare.compare,
    "fix": fix.fix,
    "numerics": numerics.numerics,
}
_log = logging.getLogger(__name__)


def sweep(
    workload: PathLike | Callable[..., Any],
    args: Sequence[Any] | None = None,
    *,
    disable: Sequence[str] = (),
    flags: Sequence[str] = (),
    cuts: Sequence[str] = (),
    target: str | None = None,
    python: PathLike | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    tolerance: float | None = None,
    min_effect: float = 0.05,
    timeout: float | None = None,
    budget: float | None = None,
    progress: bool = True,
) -> Run:
    """Does what `hloprobe sweep` does, on a workload's path or on a function and its arguments.

    Each item of `disable`, `flags` and `cuts` is one setting, and "a,b" disables two passes together.
    With none of them, every pass that changes the program is disabled in turn.
    """
    listed = [(own,) if isinstance(own, str) else tuple(own) for own in (disable, flags, cuts)]
    options = Options(
        listed[0], listed[1], listed[2], tolerance=tolerance, min_effect=min_effect, timeout=timeout, budget=budget
    )
    pythons = [os.fspath(python)] if python else []
    if not callable(workload):
        if args is not None:
            raise HloprobeError(
                'A workload file returns its own arguments. Call sweep("model.py"), or sweep(fn, (x, y)).'
            )
        request = request_for("sweep", os.fspath(workload), [], options, pythons, target, output, resume)
        return _with_report(measured(request, _printing if progress else say_nothing))
    if not isinstance(args, tuple | list):
        raise HloprobeError("Give the function's arguments as a tuple: sweep(fn, (x,)), not sweep(fn) or sweep(fn, x).")
    if python:
        raise HloprobeError("A function cannot move to another interpreter. Put it in a workload file to use `python`.")
    source = {
        "kind": "object",
        "name": getattr(workload, "__name__", "function"),
        **({"target": offline.named(target)} if target else {}),
    }

    def capture_here(described: dict[str, Any], folder: Path) -> dict[str, Any]:
        from hloprobe.worker import capture

        try:
            return capture.capture_here(workload, tuple(args), described, folder)
        except Refusal as refusal:
            raise HloprobeError(str(refusal)) from None

    request = Request(
        "sweep", source, options, [], None if output is None else Path(output), resume, in_process=capture_here
    )
    return _with_report(measured(request, _printing if progress else say_nothing))


def request_for(
    kind: str,
    workload: str | None,
    script: Sequence[str],
    options: Options,
    pythons: Sequence[str] = (),
    target: str | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    module: str | None = None,
    inputs: str | None = None,
) -> Request:
    folder, source, anew = None if output is None else Path(output), None, not resume
    if workload and script:
        raise HloprobeError(f"Give a workload or a script after `--`, not both: {workload} and {shlex.join(script)}.")
    if script:
        source, named = workloads.script(script, module)
        pythons = pythons or ([named] if named else [])
        if target:
            raise HloprobeError(
                "--target needs a workload or an HLO file. Dump the script's HLO with --xla_dump_to, and give that."
            )
    elif (
        workload
        and is_run(Path(workload))
        and (resume or kind in ("fix", "numerics") or opening.is_a_first_look(Path(workload)))
    ):
        folder, resume = opening.copied(Path(workload), folder), True
    elif workload:
        source = workloads.named(workload, module, inputs)
    if source and target:
        source["target"] = offline.named(target)
    return Request(
        kind, source, options, [workloads.interpreter(python) for python in pythons], folder, resume, searches_anew=anew
    )


def measured(request: Request, say: Say) -> Run:
    """Runs the request's strategy to its end. The report is left to the caller, so that the answer can come first."""
    plan.check_options(request.options, cores())
    if request.scheduler:
        cluster.connect(request.scheduler).close()  # Fails before the baseline takes its time.
    # These imports take half a second, which is free while the workload is captured in another process.
    importing = threading.Thread(target=_import_early if request.in_process is None else None)
    importing.start()
    with opening.opened(request, say) as executor:
        importing.join()
        strategy = _STRATEGIES.get(executor.run.header.kind, sweeping.sweep)
        strategy(Context.of(executor.run, executor, say))
    run = Run(Study(RunFolder(executor.run.path)))
    if data := patch(run._answer):
        write_whole(run.path / "fix.patch", data)
    else:
        (run.path / "fix.patch").unlink(missing_ok=True)  # It was of an earlier answer.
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


def _with_report(run: Run) -> Run:
    if note := try_report(run)[1]:
        warnings.warn(note, stacklevel=3)
    return run


def _import_early() -> None:
    for name in ("scipy.special", "hloprobe.report.html"):
        with suppress(Exception):  # It fails again where it is needed, and is reported there.
            import_module(name)


def _printing(text: str, keep: bool = False) -> None:
    print(text, file=sys.stderr, flush=True)

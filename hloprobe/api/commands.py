"""One function for each command that compiles. Each takes a path, a function and its arguments, or a script."""

import os
import sys
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hloprobe.api import checking, comparing, inspecting, linting, measuring, profiling, requests
from hloprobe.api.checking import Check
from hloprobe.api.findings import Findings
from hloprobe.api.profiling import Profile
from hloprobe.api.requests import Workload, request_for
from hloprobe.api.runs import Run, load
from hloprobe.api.views import PathLike
from hloprobe.errors import HloprobeError
from hloprobe.execute import workloads
from hloprobe.execute.opening import Request
from hloprobe.progress import Say, Terminal, say_nothing
from hloprobe.run import is_run
from hloprobe.run.folder import check_may_replace
from hloprobe.run.records import Objective, Options


def profile(
    workload: Workload = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    trace: PathLike | None = None,
    target: str | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    inputs: PathLike | None = None,
    timeout: float | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Profile:
    """Time, memory and compile time by line, with findings. It also reads a run, or a dump with its `trace`."""
    if workload and not callable(workload) and not (resume or inputs or script):
        if is_run(Path(workload)):
            return Profile.of_run(load(workload))
        given = inspecting.Input(os.fspath(workload), target, _text(python), module)
        if found := profiling.of_dump(given, None if trace is None else Path(trace)):
            return found
    request = request_for(
        "profile",
        workload,
        script,
        Options(timeout=timeout),
        _one(python),
        target,
        output,
        resume,
        module,
        inputs,
        args,
    )
    return Profile.of_run(_measured(request, rerun, progress), is_new=True)


def sweep(
    workload: Workload = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    disable: Sequence[str] = (),
    flags: Sequence[str] = (),
    cuts: Sequence[str] = (),
    bind: Sequence[str] = (),
    donate: Sequence[str] = (),
    threads: Sequence[int] = (),
    env: Sequence[str] = (),
    search: bool = False,
    objective: str = "time",
    explain_outputs: bool = False,
    target: str | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    inputs: PathLike | None = None,
    scheduler: str | None = None,
    tolerance: float | None = None,
    min_effect: float = 0.05,
    timeout: float | None = None,
    budget: float | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Run:
    """Times the workload under each setting, and names the fusion that regressed.

    Each item of `disable`, `flags`, `cuts`, `bind`, `donate`, `threads` and `env` is one setting, and "a,b" disables
    two passes together. With none of them, every pass that changes the program is disabled in turn.
    """
    objective = "compile-time" if objective in ("compile", "compile time", "compile_time") else objective
    if objective not in list(Objective):
        raise HloprobeError(f"--objective is `{objective}`. Pick one of: {', '.join(Objective)}.")
    options = Options(
        disable=_listed(disable),
        flags=_listed(flags),
        cuts=_listed(cuts),
        bind=_listed(bind),
        donate=_listed(donate),
        threads=tuple(threads),
        env=_listed(env),
        tolerance=tolerance,
        min_effect=min_effect,
        timeout=timeout,
        budget=budget,
        search=search,
        objective=Objective(objective),
        explain_outputs=explain_outputs,
    )
    request = request_for(
        "sweep", workload, script, options, _one(python), target, output, resume, module, inputs, args
    )
    return _measured(replace(request, scheduler=scheduler), rerun, progress)


def fix(
    workload: Workload = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    cuts: Sequence[str] = (),
    flags: Sequence[str] = (),
    target: str | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    inputs: PathLike | None = None,
    tolerance: float | None = None,
    min_effect: float = 0.05,
    timeout: float | None = None,
    budget: float | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Run:
    """Searches cuts, passes, flags and donations for speed. A script's patch is measured only with `rerun`."""
    limits: dict[str, Any] = {"tolerance": tolerance, "min_effect": min_effect, "timeout": timeout, "budget": budget}
    options = Options(cuts=_listed(cuts), flags=_listed(flags), **limits)
    request = request_for("fix", workload, script, options, _one(python), target, output, resume, module, inputs, args)
    return _measured(request, rerun, progress)


def numerics(
    workload: Workload = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    taps: Sequence[str] = (),
    save: PathLike | None = None,
    step: int | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    inputs: PathLike | None = None,
    tolerance: float | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Run:
    """Holds the compiled program against its ops run one by one, and saves the values that `taps` name."""
    file = None if save is None else Path(save).absolute()
    if not taps and (file or step is not None):
        raise HloprobeError("--save and --step go with --tap FILE:LINE, which says what to save.")
    if file and (file.is_dir() or not file.parent.is_dir()):
        raise HloprobeError(f"Cannot write {save}. Give --save a file in a folder that exists.")
    if file:
        check_may_replace(file, _holds_taps)
    tapping: dict[str, Any] = {"taps": _listed(taps), "tap_step": step, "tap_file": file and str(file)}
    options = Options(tolerance=tolerance, timeout=timeout, budget=budget, **tapping)
    request = request_for(
        "numerics", workload, script, options, _one(python), None, output, resume, module, inputs, args
    )
    return _measured(request, rerun, progress)


def compare(
    workload: Workload = None,
    other: Workload | Sequence[Any] = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    revisions: Sequence[str] = (),
    share: Sequence[str] = (),
    jax: Sequence[str] = (),
    bisect: bool = False,
    pythons: Sequence[PathLike] = (),
    module: str | None = None,
    inputs: PathLike | None = None,
    tolerance: float | None = None,
    min_effect: float = 0.05,
    timeout: float | None = None,
    budget: float | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Run:
    """Times two programs, as compare(old, new, args); or one under two `revisions`, `jax` releases or `pythons`."""
    if not (other is None or callable(other) or isinstance(other, str | os.PathLike)):
        raise HloprobeError("Give both functions, then their arguments: compare(old, new, (x, y)).")
    options = Options(tolerance=tolerance, min_effect=min_effect, timeout=timeout, budget=budget)

    def of(side: Workload, command: Sequence[str]) -> Request:
        if other and not callable(side) and side and workloads.is_a_script(Path(side)):
            command, side = [os.fspath(side)], None
        return request_for("compare", side, command, options, pythons, None, output, resume, module, inputs, args)

    request = of(workload, script)
    ways = [other, revisions, jax, len(pythons) > 1]
    if request.source and (sum(map(bool, ways)) != 1 or len(pythons) > 2 or (bisect and not jax)):
        raise HloprobeError(comparing.USAGE)
    if share and not revisions:
        raise HloprobeError("--share goes with --rev. It names what a revision may use in place, without a copy.")
    if jax:
        request.may_rerun = rerun
        return _reported(
            comparing.between_releases(_with_command(request, progress), list(_listed(jax)), bisect, _say(progress)),
            progress,
        )
    if revisions:
        with comparing.between_revisions(request, list(_listed(revisions)), list(_listed(share))) as in_copies:
            return _measured(in_copies, rerun, progress)
    if other and request.source and (second := of(other, ()).source):
        sides = [workload, other]
        names = [
            source["name"] if callable(side) else str(side)
            for side, source in zip(sides, (request.source, second), strict=True)
        ]
        names = names if names[0] != names[1] else [f"the first {names[0]}", f"the second {names[1]}"]
        request = replace(
            request, source=request.source | {"label": names[0]}, other_source=second | {"label": names[1]}
        )
        if callable(workload) and callable(other):
            request.in_process = requests.capturing_here([workload, other], args or ())
    return _measured(request, rerun, progress)


def lint(
    workload: Workload = None,
    args: Sequence[Any] | None = None,
    *,
    script: Sequence[str] = (),
    allow: PathLike | None = None,
    stage: str | None = None,
    target: str | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    rerun: bool = False,
    progress: bool | Terminal = True,
) -> Findings:
    """What the compiler left on the table, and the ops that `allow` does not list. Nothing is timed."""
    if not (workload or script):
        raise HloprobeError("Give a workload, as in `hloprobe lint model.py`, or a script after `--`.")
    path, function = ("", (workload, args)) if callable(workload) else (os.fspath(workload or ""), None)
    given = inspecting.Input(path, target, _text(python), module, script, function, rerun)
    return Findings(*linting.lint(given, None if allow is None else Path(allow), stage, _say(progress)))


def check(
    workload: Workload,
    args: Sequence[Any] | None = None,
    *,
    against: PathLike | Run,
    max_slowdown: float | None = None,
    max_memory_growth: float | None = None,
    python: PathLike | None = None,
    module: str | None = None,
    budget: float | None = None,
    progress: bool | Terminal = True,
) -> Check:
    """Whether fusion decisions have got worse since an earlier run, or a limit is passed."""
    request = request_for("check", workload, [], Options(budget=budget), _one(python), module=module, args=args)
    earlier = against.path if isinstance(against, Run) else Path(against)
    return checking.check(request, earlier, max_slowdown, max_memory_growth, _say(progress))


def _holds_taps(path: Path) -> bool:
    """Whether the file has arrays in pairs, each with its reference."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = {name.removesuffix(".npy") for name in archive.namelist()}
    return all(f"{name}_reference" in names or name.removesuffix("_reference") in names - {name} for name in names)


def _measured(request: Request, rerun: bool, progress: bool | Terminal) -> Run:
    request = replace(request, may_rerun=rerun)
    return _reported(measuring.measured(_with_command(request, progress), _say(progress)), progress)


def _reported(run: Run, progress: bool | Terminal) -> Run:
    """The command line prints its answer first, and then writes the report itself."""
    if not isinstance(progress, Terminal) and (note := measuring.try_report(run)[1]):
        warnings.warn(note, stacklevel=4)
    return run


def _with_command(request: Request, progress: bool | Terminal) -> Request:
    return replace(request, command=progress.command) if isinstance(progress, Terminal) else request


def _say(progress: bool | Terminal) -> Say:
    return progress.say if isinstance(progress, Terminal) else _printing if progress else say_nothing


def _printing(text: str, keep: bool = False) -> None:
    print(text, file=sys.stderr, flush=True)


def _listed(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _one(python: PathLike | None) -> list[PathLike]:
    return [python] if python else []


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)

from typing import TYPE_CHECKING, Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out
from hloprobe.errors import HloprobeError

if TYPE_CHECKING:
    from hloprobe.execute.opening import Request


def sweep(
    context: typer.Context,
    workload: shared.Workload = None,
    disable: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A[,B]",
            help="A setting without these passes. Repeatable. algsimp:0 is only the first run of algsimp:"
            " --disable counts every run from 0, as XLA does, unlike --stage.",
        ),
    ] = None,
    flag: Annotated[
        list[str] | None, typer.Option(metavar="XLA_FLAG", help="A setting with this XLA flag. Repeatable.")
    ] = None,
    cut: shared.Cut = None,
    bind: Annotated[
        list[str] | None, typer.Option(metavar="ARG[,ARG]", help="A setting with these arguments as constants.")
    ] = None,
    donate: Annotated[
        list[str] | None, typer.Option(metavar="ARG[,ARG]", help="A setting whose outputs overwrite these arguments.")
    ] = None,
    threads: Annotated[
        str, typer.Option(metavar="1,2", help="One setting for each number of cores.", show_default=False)
    ] = "",
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting with this variable. Repeatable.")
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Find the smallest combination with the best result.")
    ] = False,
    objective: Annotated[
        str, typer.Option(metavar="WHAT", help="For --search: time, compile-time or memory.")
    ] = "time",
    explain_outputs: Annotated[
        bool, typer.Option("--explain-outputs", help="Also say whether the baseline is right, as `numerics` does.")
    ] = False,
    target: shared.Target = None,
    python: shared.Python = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    tolerance: shared.Tolerance = None,
    min_effect: shared.MinEffect = 0.05,
    timeout: shared.Timeout = None,
    budget: shared.Budget = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the settings on this Dask cluster.")
    ] = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Time a workload without each pass, and name the fusion that regressed.

    With no setting given, every pass that changes the program is disabled in turn.
    For an unmodified script: hloprobe sweep -- python train.py ARGS
    """
    from hloprobe.api import measuring
    from hloprobe.run.records import Objective, Options

    counts = [part.strip() for part in threads.split(",") if part.strip()]
    if not all(part.isdecimal() for part in counts):
        raise HloprobeError(f"--threads is `{threads}`. Give numbers of cores, as in --threads 1,2.")
    objective = "compile-time" if objective in ("compile", "compile time", "compile_time") else objective
    if objective not in list(Objective):
        raise HloprobeError(f"--objective is `{objective}`. Pick one of: {', '.join(Objective)}.")
    options = Options(
        disable=tuple(disable or ()),
        flags=tuple(flag or ()),
        cuts=tuple(cut or ()),
        bind=tuple(bind or ()),
        donate=tuple(donate or ()),
        threads=tuple(map(int, counts)),
        env=tuple(env or ()),
        tolerance=tolerance,
        min_effect=min_effect,
        timeout=timeout,
        budget=budget,
        search=search,
        objective=Objective(objective),
        explain_outputs=explain_outputs,
    )
    request = measuring.request_for(
        "sweep", workload, context.obj, options, [python] if python else [], target, output, resume, module, inputs
    )
    request.scheduler = scheduler
    measure_and_print(request, json, verbose)


def measure_and_print(request: "Request", as_json: bool, verbose: bool) -> None:
    from hloprobe.api import measuring
    from hloprobe.report import terminal_runs

    request.command = shared.command_line()
    with out.progress(verbose) as say:
        run = measuring.measured(request, say)
    document = run.to_dict()
    if not as_json:  # The JSON waits, since it says whether there is a report.
        out.emit(document, False, lambda: terminal_runs.run_text(run._answer, document))
    report, note = measuring.try_report(run)
    document |= {"report": report and str(report), "warnings": document["warnings"] + ([note] if note else [])}
    out.emit(document, as_json, lambda: [f"Note: {note}" if note else f"Report: {report}"])

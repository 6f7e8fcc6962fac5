from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out
from hloprobe.errors import HloprobeError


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
    flags: Annotated[
        list[str] | None, typer.Option("--flag", metavar="XLA_FLAG", help="A setting with this XLA flag. Repeatable.")
    ] = None,
    cuts: shared.Cut = None,
    rewrites: Annotated[
        list[str] | None,
        typer.Option("--rewrite", metavar="A[,B]", help="A setting with these rewrites of ops or layouts. Repeatable."),
    ] = None,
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
    jax: shared.Jax = None,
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
    rerun: shared.Rerun = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Time a workload without each pass, and name the fusion that regressed.

    With no setting given, every pass that changes the program is disabled in turn.
    For an unmodified script: hloprobe sweep -- python train.py ARGS
    """
    options, counts = dict(locals()), [part.strip() for part in threads.split(",") if part.strip()]
    if not all(part.isdecimal() for part in counts):
        raise HloprobeError(f"--threads is `{threads}`. Give numbers of cores, as in --threads 1,2.")
    out.measure("sweep", options | {"threads": list(map(int, counts))})

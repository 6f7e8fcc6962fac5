from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def numerics(
    context: typer.Context,
    workload: shared.Workload = None,
    taps: Annotated[
        list[str] | None,
        typer.Option(
            "--tap", metavar="FILE:LINE", help="Save the values that leave this line, or this scope. Repeatable."
        ),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Where to. Default: RUN/taps.npz.")] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="In a loop, the step to save, from 0. Default: the last.")
    ] = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    tolerance: shared.Tolerance = None,
    timeout: shared.Timeout = None,
    budget: shared.Budget = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    rerun: shared.Rerun = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Find the op, line and pass where a result goes wrong, and save any value from the middle.

    It holds the compiled program against the same ops run one by one, and in float64.
    For a script or a test, even one that fails: hloprobe numerics -- pytest test_model.py
    """
    out.measure("numerics", locals())

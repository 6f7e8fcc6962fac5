from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli.sweep import measure_and_print
from hloprobe.errors import HloprobeError


def numerics(
    context: typer.Context,
    workload: shared.Workload = None,
    tap: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE:LINE", help="Save the values that leave this line, or this scope. Repeatable."),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Where to. Default: RUN/taps.npz.")] = None,
    step: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="In a loop, the step to save, from 0. Default: the last.")
    ] = None,
    python: shared.Python = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    tolerance: shared.Tolerance = None,
    timeout: shared.Timeout = None,
    budget: shared.Budget = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Find the op, line and pass where a result goes wrong, and save any value from the middle.

    It holds the compiled program against the same ops run one by one, and in float64.
    For a script or a test, even one that fails: hloprobe numerics -- pytest test_model.py
    """
    from hloprobe.api import measuring
    from hloprobe.run.records import Options

    if not tap and (save or step is not None):
        raise HloprobeError("--save and --step go with --tap FILE:LINE, which says what to save.")
    if save and (save.is_dir() or not save.absolute().parent.is_dir()):
        raise HloprobeError(f"Cannot write {save}. Give --save a file in a folder that exists.")
    options = Options(
        tolerance=tolerance,
        timeout=timeout,
        budget=budget,
        taps=tuple(tap or ()),
        tap_step=step,
        tap_file=str(save.absolute()) if save else None,
    )
    request = measuring.request_for(
        "numerics", workload, context.obj, options, [python] if python else [], None, output, resume, module, inputs
    )
    measure_and_print(request, json, verbose)

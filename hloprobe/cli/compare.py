from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli.sweep import measure_and_print
from hloprobe.errors import HloprobeError


def compare(
    context: typer.Context,
    workload: shared.Workload = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Give it twice: the baseline's interpreter, then the other."),
    ] = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    tolerance: shared.Tolerance = None,
    min_effect: shared.MinEffect = 0.05,
    timeout: shared.Timeout = None,
    budget: shared.Budget = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Time a workload under two versions, and name the fusions that changed."""
    from hloprobe.api import measuring
    from hloprobe.run.records import Options

    options = Options(tolerance=tolerance, min_effect=min_effect, timeout=timeout, budget=budget)
    request = measuring.request_for(
        "compare", workload, context.obj, options, python or [], None, output, resume, module, inputs
    )
    if request.source and len(python or []) != 2:
        raise HloprobeError("Give two interpreters: hloprobe compare WORKLOAD --python OLD --python NEW")
    measure_and_print(request, json, verbose)

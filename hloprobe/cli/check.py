from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def check(
    context: typer.Context,
    against: Annotated[Path, typer.Option(metavar="RUN", help="A run of the workload as it should be.")],
    workload: Annotated[str | None, typer.Argument(help="A workload or HLO file, or `-- python train.py`.")] = None,
    max_slowdown: Annotated[
        float | None,
        typer.Option(metavar="RATIO", help="Also fail if slower by this, as in 1.2. Both programs are timed here."),
    ] = None,
    max_memory_growth: Annotated[
        float | None, typer.Option(metavar="RATIO", help="Also fail if temporaries grew by this.")
    ] = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
    module: shared.Module = None,
    budget: shared.Budget = None,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """For CI: exit 1 if fusion decisions got worse, or a limit is passed or cannot be checked. Prints Markdown."""
    found = out.call("check", **locals())
    out.emit(found.to_dict(), json, lambda: [repr(found)])
    if not found.passed:
        raise typer.Exit(1)

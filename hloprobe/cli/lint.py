from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def lint(
    context: typer.Context,
    workload: Annotated[
        str, typer.Argument(help="A workload, an HLO file, a dump folder or a run.", show_default=False)
    ] = "",
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ops that your target supports. Exits 1 on any other.")
    ] = None,
    stage: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"Where --allow applies. Default: before optimization. {shared.STAGE_COUNT}"),
    ] = None,
    module: shared.Module = None,
    target: shared.Target = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
    rerun: shared.Rerun = False,
    json: shared.Json = False,
) -> None:
    """Say what the compiler left on the table, without timing anything.

    For an unmodified script: hloprobe lint -- python train.py ARGS
    """
    found = out.call("lint", **locals())
    out.emit(found.to_dict(), json, lambda: [repr(found)])
    if not found.passed:
        raise typer.Exit(1)

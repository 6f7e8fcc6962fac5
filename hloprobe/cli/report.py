from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def report(
    run: Annotated[Path, typer.Argument(help="A run folder.", show_default=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: RUN/report.html.")
    ] = None,
    no_source: Annotated[bool, typer.Option("--no-source", help="Leave your code out.")] = False,
    json: shared.Json = False,
) -> None:
    """Write a run's HTML report."""
    from hloprobe.api.runs import load

    loaded = load(run)
    path = loaded.report(output, source=not no_source)
    out.warn(f"Note: {warning}" for warning in loaded.to_dict()["warnings"])
    out.emit({"path": str(path)}, json, lambda: [str(path)])

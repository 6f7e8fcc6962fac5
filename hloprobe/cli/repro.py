from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def repro(
    run: Annotated[Path, typer.Argument(help="A run with a culprit or a wrong result.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")],
    python: shared.Python = None,
    jax: shared.Jax = None,
    with_data: Annotated[
        bool,
        typer.Option("--with-data", help="Include your values, for a wrong result that invented ones do not show."),
    ] = False,
    json: shared.Json = False,
) -> None:
    """Write a small reproducer and a bug report for XLA's maintainers, of a slow fusion or a wrong result.

    It holds none of your data, unless you add --with-data.
    """
    from hloprobe.commands.repro.write import write_reproducer
    from hloprobe.driver import releases
    from hloprobe.execute import workloads

    with out.progress() as say:
        python = releases.python_with(jax, workloads.interpreter(python), None, say) if jax else python
        document = write_reproducer(run, output, python, with_data, say)
    out.emit(document, json, lambda: [document["summary"], *document["files"]])

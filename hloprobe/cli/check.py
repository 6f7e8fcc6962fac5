from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def check(
    workload: Annotated[str, typer.Argument(help="As for `sweep`.", show_default=False)],
    against: Annotated[Path, typer.Option(metavar="RUN", help="A run of the workload as it should be.")],
    max_slowdown: Annotated[
        float | None,
        typer.Option(metavar="RATIO", help="Also fail if slower by this, as in 1.2. Both programs are timed here."),
    ] = None,
    max_memory_growth: Annotated[
        float | None, typer.Option(metavar="RATIO", help="Also fail if temporaries grew by this.")
    ] = None,
    python: shared.Python = None,
    module: shared.Module = None,
    budget: shared.Budget = None,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """For CI: exit 1 if fusion decisions got worse or a limit is passed. Prints Markdown."""
    from hloprobe.api import checking, measuring
    from hloprobe.report import documents
    from hloprobe.report.terminal_advice import check_markdown
    from hloprobe.run.records import Options

    pythons = [python] if python else []
    request = measuring.request_for("check", workload, [], Options(budget=budget), pythons, module=module)
    with out.progress(verbose) as say:
        gate = checking.check(request, against, max_slowdown, max_memory_growth, say)
    changes = documents.diff_document(gate.diff)["changes"]
    lines = check_markdown(gate, changes)
    document = {
        "passed": not gate.failures,
        "failures": gate.failures,
        "slowdown": gate.slowdown,
        "interval": gate.interval,
    }
    out.emit(document | {"changes": changes, "warnings": gate.notes, "markdown": "\n".join(lines)}, json, lambda: lines)
    if gate.failures:
        raise typer.Exit(1)

from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out
from hloprobe.errors import HloprobeError


def lint(
    context: typer.Context,
    subject: Annotated[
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
    json: shared.Json = False,
) -> None:
    """Say what the compiler left on the table, without timing anything.

    For an unmodified script: hloprobe lint -- python train.py ARGS
    """
    from hloprobe.api import inspecting
    from hloprobe.report.profile_documents import finding_row
    from hloprobe.report.terminal_advice import lint_text

    if not (subject or context.obj):
        raise HloprobeError("Give a workload, as in `hloprobe lint model.py`, or a script after `--`.")
    with out.progress() as say:
        findings, notes = inspecting.lint(
            inspecting.Input(subject, target, python, module, context.obj), allow, stage, say
        )
    listed = list(map(finding_row, findings))
    out.emit({"findings": listed, "warnings": notes}, json, lambda: lint_text(listed, notes))
    if any(finding.rule == "unsupported-op" for finding in findings):
        raise typer.Exit(1)

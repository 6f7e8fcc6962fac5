from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def lint(
    subject: shared.Subject,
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
    """Say what the compiler left on the table, without timing anything."""
    from hloprobe.api import inspecting
    from hloprobe.report.terminal_advice import lint_text

    with out.progress() as say:
        findings, notes = inspecting.lint(inspecting.Input(subject, target, python, module), allow, stage, say)
    listed = [{key: value for key, value in asdict(finding).items() if key != "share"} for finding in findings]
    out.emit({"findings": listed, "warnings": notes}, json, lambda: lint_text(listed, notes))
    if any(finding.rule == "unsupported-op" for finding in findings):
        raise typer.Exit(1)

from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out
from hloprobe.errors import HloprobeError


def repro(
    run: Annotated[Path, typer.Argument(help="A run with a culprit.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")],
    json: shared.Json = False,
) -> None:
    """Write a small reproducer and a bug report for XLA's maintainers, with none of your data."""
    from hloprobe.analysis.study import Study
    from hloprobe.analysis.wording import duration
    from hloprobe.execute.reproducing import reproduce
    from hloprobe.report.terminal_advice import bug_report
    from hloprobe.run.folder import RunFolder, write_whole

    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise HloprobeError(f"{output} already exists. Choose a new or empty folder with -o.")
    study = Study(RunFolder(run))
    with out.progress() as say:
        found = reproduce(study, say)
    files = {**found.files, "bug-report.md": bug_report(study, found)}
    for name, text in files.items():
        write_whole(output / name, text.encode())
    paths = [str(output / name) for name in files]
    sizes = {"instructions": found.instructions, "original_instructions": found.original_instructions}
    summary = (
        f"{found.instructions} of {found.original_instructions} instructions show it:"
        f" {duration(found.slow_ms)} against {duration(found.fast_ms)}, measured by running repro.py."
    )
    out.emit(
        {"files": paths, **sizes, "slow_ms": found.slow_ms, "fast_ms": found.fast_ms}, json, lambda: [summary, *paths]
    )

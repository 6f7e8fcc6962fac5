from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def why(
    subject: shared.Subject,
    place: Annotated[str, typer.Argument(metavar="FILE:LINE", show_default=False)],
    module: shared.Module = None,
    target: shared.Target = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
    json: shared.Json = False,
) -> None:
    """Follow one line's ops through the passes, and quote why they fused or did not."""
    from hloprobe.commands.inspect.why import story_row, why_text
    from hloprobe.commands.inspect.why import why as stories
    from hloprobe.driver import inspecting

    with (
        out.progress() as say,
        inspecting.inspected(inspecting.Input(subject, target, python, module, jax=jax), say, reasons=True) as found,
    ):
        told = [story_row(story) for story in stories(found.opened.entries, place)]
    out.warn(found.opened.warnings)
    out.emit({"modules": told}, json, lambda: why_text(told))

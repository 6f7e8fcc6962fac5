from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out

ROWS = 25


def show(
    subject: shared.Subject,
    stage: shared.Stage = None,
    module: shared.Module = None,
    jax: shared.Jax = None,
    kernel: Annotated[str | None, typer.Option(metavar="NAME", help="Print the HLO of this kernel.")] = None,
    ops: Annotated[
        bool, typer.Option("--ops", help="List the ops that are used, and what expressions turn into.")
    ] = False,
    profile: Annotated[
        Path | None, typer.Option(metavar="TRACE", help="An .xplane.pb or trace.json.gz, for time per kernel.")
    ] = None,
    show_all: shared.All = False,
    json: shared.Json = False,
) -> None:
    """Show the modules and kernels of HLO, of a dump, or of a profile."""
    from hloprobe.commands.inspect import show_output
    from hloprobe.driver import inspecting
    from hloprobe.dump.profile import all_kernel_times, is_trace, read_events
    from hloprobe.study.opened_modules import add_profile

    limit = None if show_all else ROWS
    if is_trace(Path(subject)):
        traced = show_output.trace_document(all_kernel_times(read_events(Path(subject))))
        return out.emit(traced, json, lambda: show_output.trace_text(traced, limit))
    given = inspecting.Input(subject, module=module, jax=jax)
    stage = stage or ("before" if ops and given.needs_compiling else None)
    with out.progress() as say, inspecting.inspected(given, say, stage) as found:
        opened = found.opened
    if profile:
        add_profile(opened, read_events(profile), str(profile))
    out.warn(opened.warnings)
    document = show_output.show_document(opened, None if json else limit)
    if kernel:
        from hloprobe.api.dumps import find_kernel
        from hloprobe.hlo.printer import kernel_text

        hits = find_kernel(opened.entries, kernel)
        texts = [
            (
                f"// {entry.name}; from"
                f" {', '.join(entry.program.places(own)) or 'no recorded line'}\n{kernel_text(own.instruction)}"
            )
            for entry, own in hits
        ]
        return out.emit(document | {"hlo": "\n\n".join(texts)}, json, lambda: ["\n\n".join(texts)])
    if ops:
        from hloprobe.commands.inspect.show_output import inventory_text
        from hloprobe.commands.lint import operators

        for row, entry in zip(document["modules"], opened.entries, strict=True):
            row["ops"] = list(map(asdict, operators.inventory(entry.program)))
            row["expansions"] = list(map(asdict, operators.expansions(entry.program, found.sources)))
        return out.emit(document, json, lambda: inventory_text(document["modules"]))
    return out.emit(document, json, lambda: show_output.show_text(document, limit))

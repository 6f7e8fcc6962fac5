from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def profile(
    context: typer.Context,
    workload: shared.Workload = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="TRACE", help="For a dump: its .xplane.pb or trace.json.gz.")
    ] = None,
    target: shared.Target = None,
    python: shared.Python = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    timeout: shared.Timeout = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    rerun: shared.Rerun = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Show time, memory and compile time by source line, and what to change. It compiles once.

    It also reads a run, or a dump. `sweep` and `fix` can go on from the run that it writes.
    For an unmodified script: hloprobe profile -- python train.py ARGS
    """
    from hloprobe.api import commands

    with out.terminal(verbose) as terminal:
        found = commands.profile(
            workload,
            script=context.obj,
            trace=profile,
            target=target,
            python=python,
            module=module,
            inputs=inputs,
            timeout=timeout,
            output=output,
            resume=resume,
            rerun=rerun,
            progress=terminal,
        )
    if found.run and found._is_new:
        return out.answer(found.run, json)
    return out.emit(found.to_dict(), json, lambda: [repr(found)])

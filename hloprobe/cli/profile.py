from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def profile(
    context: typer.Context,
    workload: shared.Workload = None,
    trace: Annotated[
        Path | None, typer.Option("--profile", metavar="TRACE", help="For a dump: its .xplane.pb or trace.json.gz.")
    ] = None,
    target: shared.Target = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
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
    found = out.call("profile", **locals())
    if found._is_new:
        return out.answer(found.run, json, verbose)
    from hloprobe.render.terminal import answer_lines

    return out.emit(found.to_dict(), json, lambda: answer_lines(found._answer, verbose))

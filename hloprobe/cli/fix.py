from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def fix(
    context: typer.Context,
    workload: shared.Workload = None,
    cuts: shared.Cut = None,
    flags: Annotated[
        list[str] | None,
        typer.Option(
            "--flag", metavar="XLA_FLAG", help="Also try this flag, even if it loosens arithmetic. Repeatable."
        ),
    ] = None,
    objective: Annotated[
        str, typer.Option(metavar="WHAT", help="time; or memory, which also works for a program too large to run.")
    ] = "time",
    target: shared.Target = None,
    python: shared.Python = None,
    jax: shared.Jax = None,
    module: shared.Module = None,
    inputs: shared.Inputs = None,
    tolerance: shared.Tolerance = None,
    min_effect: shared.MinEffect = 0.05,
    timeout: shared.Timeout = None,
    budget: shared.Budget = None,
    output: shared.Output = None,
    resume: shared.Resume = False,
    rerun: shared.Rerun = False,
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Search edits, rewrites, cuts, passes and flags for speed or memory, and write the best as a patch.

    Given a sweep's run in place of a workload, it adds to that run, or to a copy in -o.
    With --cut, only those cuts are tried. Your files are never changed.
    """
    out.measure("fix", locals())

from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def compare(
    context: typer.Context,
    workload: shared.Workload = None,
    other: Annotated[
        str | None, typer.Argument(help="A second workload or script, such as your edit.", show_default=False)
    ] = None,
    revisions: Annotated[
        list[str] | None,
        typer.Option("--rev", metavar="REVISION", help="A git revision: twice, or once for it against the work tree."),
    ] = None,
    share: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="With --rev: untracked data to use in place, and not copy. Repeatable."),
    ] = None,
    jax: Annotated[
        list[str] | None,
        typer.Option(metavar="VERSION", help="Twice: releases of JAX, which are installed into your cache with uv."),
    ] = None,
    bisect: Annotated[
        bool, typer.Option("--bisect", help="With --jax: find the first slow release, and what undoes the loss there.")
    ] = False,
    pythons: Annotated[
        list[str] | None,
        typer.Option("--python", metavar="PATH", help="Give it twice: the baseline's interpreter, then the other."),
    ] = None,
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
    """Time two files, revisions, releases or interpreters, and name the kernels and lines that changed.

    The first is the baseline. For a script: hloprobe compare --rev main -- python train.py ARGS
    """
    out.measure("compare", locals())

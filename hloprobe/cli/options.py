"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

_WORKLOAD = "file.py[:function], package.module[:function], an HLO or StableHLO file, a dump folder or a SavedModel."
STAGE_COUNT = (
    "algsimp:2 is the second dump after algsimp: --stage counts from 1, and only runs that changed the program,"
    " unlike --disable."
)

Workload = Annotated[str | None, typer.Argument(help=_WORKLOAD, show_default=False)]
Subject = Annotated[str, typer.Argument(help="A workload, an HLO file, a dump folder or a run.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Add the details to the answer, and log each worker to standard error.")
]
All = Annotated[bool, typer.Option("--all", help="List everything, not only the largest.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="RUN", help="The run folder. Default: hloprobe-runs/NAME-N.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Finish a run that was stopped.")]
Rerun = Annotated[
    bool,
    typer.Option(
        "--rerun",
        help="Let a script run again: a few times for `fix` to measure its patch, and in every worker if its programs"
        " cannot be replayed. Without this it runs once.",
    ),
]
Target = Annotated[
    str | None,
    typer.Option(
        metavar="DEVICE", help="Compile for a device that is not here: h100, h100x8, tpu:v5e, or a spec file."
    ),
]
Python = Annotated[
    str | None, typer.Option(metavar="PATH", help="Run the workload in this interpreter; it need not have hloprobe.")
]
Jax = Annotated[
    str | None,
    typer.Option(metavar="VERSION", help="Use this release of JAX. It is installed into your cache folder, by uv."),
]
Module = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only this module, by name or number; or a SavedModel's signature.")
]
Inputs = Annotated[
    str | None, typer.Option(metavar="FILE.npz", help="Arguments for an HLO file or SavedModel, in order.")
]
Cut = Annotated[
    list[str] | None,
    typer.Option(
        "--cut",
        metavar="FILE:LINE",
        help="Keep a line's, scope's or op's value out of its consumers' fusions. FILE:LINE:forward and"
        " FILE:LINE:backward cut one pass of a gradient; any label that hloprobe prints works too. Repeatable.",
    ),
]
Tolerance = Annotated[
    float | None,
    typer.Option(
        metavar="ERROR", help="Relative output error allowed. Default: 1e-9, 1e-4 and 2e-2 for 64, 32 and fewer bits."
    ),
]
MinEffect = Annotated[float, typer.Option(metavar="FRACTION", help="The smallest difference of interest.")]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Limit for one compile or call. Default: scales with the baseline's."),
]
Budget = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Limit for the whole command, spent where verdicts are open.")
]
Stage = Annotated[
    str | None,
    typer.Option(metavar="NAME", help=f"before, final, a step number, or a pass to look after. {STAGE_COUNT}"),
]


def command_line() -> list[str]:
    return ["hloprobe", *sys.argv[1:]]

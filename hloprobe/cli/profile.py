from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out
from hloprobe.cli.sweep import measure_and_print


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
    json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Show time, memory and compile time by source line, and what to change. It compiles once.

    It also reads a run, or a dump. `sweep` and `fix` can go on from the run that it writes.
    For an unmodified script: hloprobe profile -- python train.py ARGS
    """
    from hloprobe.api import inspecting, measuring, profiling, runs
    from hloprobe.report import terminal_profile, terminal_runs, text
    from hloprobe.run.folder import is_run
    from hloprobe.run.records import Options

    if workload and is_run(Path(workload)) and not resume:
        run = runs.load(workload)
        document = run._profile_document
        return out.emit(document, json, lambda: terminal_runs.profile_run_text(run._answer, document))
    given = inspecting.Input(workload or "", target, python, module, context.obj)
    if workload and not (resume or inputs) and (breakdown := profiling.of_dump(given, profile)):
        document = profiling.dump_document(breakdown)
        paragraphs = [[document["summary"]], *terminal_profile.profile_text(document, lambda place: "")]
        paragraphs += [terminal_runs.notes(document["warnings"])[1:], [f"Next:   {document['next']}"]]
        return out.emit(document, json, lambda: text.joined(paragraphs))
    options, pythons = Options(timeout=timeout), [python] if python else []
    request = measuring.request_for(
        "profile", workload, context.obj, options, pythons, target, output, resume, module, inputs
    )
    return measure_and_print(request, json, verbose)

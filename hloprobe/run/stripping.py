"""Copies a run without the user's data, and optionally without their source."""

from pathlib import Path

from hloprobe.run import is_run
from hloprobe.run.folder import RunFolder, copy_run, write_json

# The captured program holds the constants that the function closes over. A report is written anew.
_DATA = ("inputs", "numerics", "taps.npz", "program.mlirbc", "library.pb", "report.html")
_SOURCE = ("sources.json", "fix.patch")


def strip(path: Path, output: Path, with_source: bool) -> None:
    RunFolder(path)
    RunFolder.check_unused(output)
    copy_run(path, output, [*_DATA, *(() if with_source else _SOURCE)])
    copy = RunFolder(output)
    for run in [copy, *([RunFolder(copy.undoing_path)] if is_run(copy.undoing_path) else [])]:
        for number in () if with_source else run.captures:
            manifest = {key: value for key, value in run.manifest(number).items() if key != "raw_sources"}
            source = {key: value for key, value in manifest["source"].items() if key != "overlay"}
            write_json(run.capture_path(number) / "capture.json", manifest | {"source": source})

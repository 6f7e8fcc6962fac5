"""Copies a run without the user's data, and optionally without their source."""

import shutil
from pathlib import Path

from hloprobe.run.folder import RunFolder, cannot_write, is_run, write_json

# The captured program holds the constants that the function closes over. A report is written anew.
_DATA = ("inputs", "numerics", "taps.npz", "program.mlirbc", "library.pb", "report.html", "scratch", "lock")
_SOURCE = ("sources.json", "fix.patch")


def strip(path: Path, output: Path, with_source: bool) -> None:
    RunFolder(path)
    RunFolder.check_unused(output)
    try:
        ignored = shutil.ignore_patterns(*_DATA, *(() if with_source else _SOURCE))
        shutil.copytree(path, output, ignore=ignored, dirs_exist_ok=True)
    except OSError as error:
        raise cannot_write(output, error) from None
    copy = RunFolder(output)
    for run in [copy, *([RunFolder(copy.undoing_path)] if is_run(copy.undoing_path) else [])]:
        for number in () if with_source else run.captures:
            manifest = {key: value for key, value in run.manifest(number).items() if key != "raw_sources"}
            source = {key: value for key, value in manifest["source"].items() if key != "overlay"}
            write_json(run.capture_path(number) / "capture.json", manifest | {"source": source})

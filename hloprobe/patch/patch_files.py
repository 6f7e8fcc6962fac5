"""Writes edited files as a patch, with paths from the root of the repository that holds them."""

import os
import shlex
from pathlib import Path

from hloprobe.patch import texts
from hloprobe.run.measurements import Measurements


def patch(run: Measurements, files: dict[str, str], context: int = 3, is_shown: bool = False) -> bytes:
    """Returns a patch for `git apply`. One that `is_shown` is UTF-8, whatever the files' own encoding."""
    capture, start = run.captures[0], root(run, files)
    chunks = []
    for file, text in sorted(files.items()):
        name = os.fsencode(os.path.relpath(capture.real_paths.get(file, file), start))
        if start in capture.repositories and not is_shown:  # Git then finds the file from any folder above it.
            chunks.append(b"diff --git a/%s b/%s\n" % (name, name))
        saved = None if is_shown else capture.raw_sources.get(file)
        chunks.append(texts.unified_diff(name, text, run.sources[file], saved, context))
    return b"".join(chunks)


def root(run: Measurements, files: dict[str, str]) -> str:
    """Returns where the patch's paths start: its repository, or else the nearest folder that holds all."""
    capture = run.captures[0]
    paths = [Path(run.header.directory, capture.real_paths.get(file, file)) for file in files]
    holding = (folder for folder in capture.repositories if all(path.is_relative_to(folder) for path in paths))
    return max(holding, key=len, default=None) or os.path.commonpath([run.header.directory, *paths])


def apply_command(run: Measurements, files: dict[str, str], patch_file: Path) -> str:
    """Git leaves out, without a word, a file that is not below the folder where it runs."""
    if (start := root(run, files)) == run.header.directory:
        return f"git apply {shlex.quote(str(patch_file))}"
    return f"git -C {shlex.quote(start)} apply {shlex.quote(str(patch_file.absolute()))}"

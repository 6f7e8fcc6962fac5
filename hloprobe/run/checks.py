"""Refuses a run whose files could lead outside its folder."""

import os
from pathlib import Path

from hloprobe.errors import HloprobeError


def check_stays_inside(run: Path) -> None:
    """Or opening a run could read, and adding to it overwrite, any file of the user's."""
    root, pending = run.resolve(), [run]
    for folder in pending:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending += [Path(entry.path)] if entry.name != "scratch" else []
                elif not entry.is_file(follow_symlinks=False) and not _is_an_inner_link(entry.path, root):
                    raise HloprobeError(
                        f"{entry.path} is no plain file of the run: it may lead outside. Remove it, or put the file"
                        " itself in its place."
                    )


def _is_an_inner_link(path: str, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root) and os.path.isfile(path)

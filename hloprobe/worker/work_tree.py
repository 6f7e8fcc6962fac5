"""Stops a copy of a revision from changing the work tree through a path that is written out in full."""

import os
import sys
from pathlib import Path
from typing import Any

# Python's audit events that change a file, with the positions of their paths.
_CHANGES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("open", "os.remove", "os.rmdir", "os.mkdir", "os.truncate", "shutil.rmtree"), (0,)),
    "os.rename": (0, 1),
    "os.symlink": (1,),
    "os.link": (1,),
}


def protect(root: str, directory: str, shared: list[str]) -> None:
    """From now on, Python code in this process cannot write under `root`, but for runs and what the user shares."""
    copy = Path(directory).resolve()  # The cache may be inside the work tree, if that is a home folder.

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            return
        for given in (arguments[at] for at in _CHANGES[event] if not isinstance(arguments[at], int)):
            path = Path(os.path.realpath(os.fsdecode(given)))
            if not path.is_relative_to(root) or any(map(path.is_relative_to, shared)):
                continue
            is_in_a_run = any((folder / "run.json").exists() and (folder / "lock").exists() for folder in path.parents)
            if not (is_in_a_run or path.is_relative_to(copy) or (event == "os.mkdir" and path.is_dir())):
                raise PermissionError(f"A revision may not change {path} in your work tree. --share allows a path.")

    sys.addaudithook(check)

"""The run folder: its records, reading and writing."""

import os
from pathlib import Path

PathLike = str | os.PathLike[str]


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()

"""The run folder: its records, reading and writing."""

from pathlib import Path


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()

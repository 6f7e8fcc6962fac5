"""What must hold in a run's folder, and between its files, before anything relies on them."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from hloprobe.errors import HloprobeError


@dataclass(frozen=True)
class _Target:
    name: str
    platform: Literal["cuda", "tpu"]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Source:
    kind: Literal["function", "script", "file", "saved_model", "object"]
    path: str = ""
    name: str = ""
    argv: tuple[str, ...] = ()
    label: str = ""
    overlay: dict[str, str] = field(default_factory=dict)
    target: _Target | None = None

    def __post_init__(self) -> None:
        if not {"script": self.argv not in ((), ("-m",)), "object": self.name}.get(self.kind, self.path):
            raise ValueError("its source names no workload")


def check_source(source: Any) -> None:
    """Raises msgspec.ValidationError."""
    msgspec.convert(source, _Source)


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

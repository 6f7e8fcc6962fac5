"""Copies a git revision out of a repository, so that it can run with the work tree left as it is."""

import hashlib
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import platformdirs

from hloprobe.errors import HloprobeError
from hloprobe.execute.workloads import Source


def folder_for(start: Path) -> tuple[Path, Path]:
    """The repository that holds `start`, and the folder for its copies."""
    root = Path(_git(start, "rev-parse", "--show-toplevel").strip())
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    return root, platformdirs.user_cache_path("hloprobe") / "revisions" / name


def at_revision(source: Source, revision: str | None, root: Path, folder: Path) -> Source:
    """The same workload, as it is in a copy of this revision. None is the work tree."""
    here = Path.cwd().resolve()
    if revision is None:
        return source | {"label": "the work tree", "directory": str(here), "import_from": []}
    commit = _git(root, "rev-parse", "--verify", "--short", "--end-of-options", f"{revision}^{{commit}}").strip()
    copy = _copy(root, commit, folder / commit)

    def moved(path: str | Path) -> str:
        real = Path(path).resolve()
        return str(copy / real.relative_to(root)) if real.is_relative_to(root) else str(path)

    directory = moved(here)
    os.makedirs(directory, exist_ok=True)
    file = source["argv"][0] if source["kind"] == "script" else source["path"]
    if os.path.exists(file):
        if not os.path.exists(moved(file)) or os.path.islink(moved(file)):
            raise HloprobeError(f"{file} is not in {revision}. Commit it, or compare two files.")
        source = source | ({"argv": [moved(file), *source["argv"][1:]]} if "argv" in source else {"path": moved(file)})
    listed = [moved(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    roots = [*listed, str(copy), str(copy / "src")]
    return source | {"label": revision, "directory": directory, "import_from": roots, "instead_of": str(root)}


def _copy(root: Path, commit: str, copy: Path) -> Path:
    """What git does not track, such as data, is linked to. An index of its own keeps the repository's as it is."""
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(parents=True)
    index = {"GIT_INDEX_FILE": str(copy.with_suffix(".index"))}
    _git(root, "read-tree", commit, **index)
    _git(root, "checkout-index", "--all", f"--prefix={copy}/", **index)
    for name in _git(root, "ls-files", "-z", "--others", "--directory").split("\0"):
        if name and "__pycache__" not in name:
            with suppress(OSError):  # The revision has its own, or no such folder.
                (copy / name).symlink_to(root / name)
    return copy


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], capture_output=True, env=os.environ | variables, check=False
        )
    except FileNotFoundError:
        raise HloprobeError("--rev needs git, which is not on PATH. Install it, or compare two files.") from None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().removeprefix("fatal: ")
        raise HloprobeError(
            f"git could not read {arguments[-1].removesuffix('^{commit}')} in {folder}: {said}."
            " Give --rev a commit, branch or tag."
        )
    return os.fsdecode(done.stdout)

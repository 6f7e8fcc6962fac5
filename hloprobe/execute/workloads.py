"""Works out what kind of workload the user named, and prepares it for a worker."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hloprobe.dump.unpacking import unpacked
from hloprobe.errors import HloprobeError
from hloprobe.execute import hlo_workloads
from hloprobe.run.workload import Workload
from hloprobe.worker.sources import EXAMPLE

_FILE_SUFFIXES = (".py", ".hlo", ".txt", ".mlir", ".pb")
_HAS_FRAMEWORK = "import importlib.util as u, sys; sys.exit(not (u.find_spec('jax') or u.find_spec('tensorflow')))"


def named(workload: str, module: str | None = None, inputs: str | None = None) -> Workload:
    """`file.py[:function]`, `package.module[:function]`, an HLO or StableHLO file, a dump or a SavedModel."""
    where, name = workload, "workload"
    if not os.path.exists(workload) and (split := re.fullmatch(r"(.+):(\w+)", workload)):
        where, name = split[1], split[2]
    path = unpacked(Path(where).expanduser())
    inputs = inputs and os.path.abspath(inputs)
    if (path / "saved_model.pb").is_file():
        return Workload("saved_model", os.path.abspath(path), signature=module, inputs=inputs)
    if path.exists() and path.suffix != ".py" and not (path.is_dir() and where != workload):
        return Workload("file", os.path.abspath(hlo_workloads.locate(path, module)), inputs=inputs, wanted=module)
    if inputs:
        raise HloprobeError("--inputs is for HLO files and SavedModels. A Python workload returns its own arguments.")
    if path.is_file():
        return Workload("function", os.path.abspath(path), name)
    if re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", where) and path.suffix not in _FILE_SUFFIXES:
        return Workload("function", where, name)
    raise HloprobeError(f"{where} does not exist. Give the path of a workload file.\n\n{EXAMPLE}")


def is_a_script(path: Path) -> bool:
    """Whether it is a Python file that names no `workload`."""
    return (
        path.suffix == ".py"
        and path.is_file()
        and not re.search(rb"(def|import|,) workload\b|\bworkload =", path.read_bytes())
    )


def script(command: Sequence[str], module: str | None) -> tuple[Workload, str | None]:
    """The script of `python [options] script.py ARGS`, and the interpreter if the command names one."""
    argv, python = list(command), None
    if argv and re.fullmatch(r"(python|pypy)[\d.]*t?", os.path.basename(argv[0])):
        python = argv.pop(0)
        while argv and argv[0] in ("-u", "-B", "-O", "-q"):
            argv.pop(0)
    elif argv and not argv[0].endswith(".py") and (installed := _console_script(argv[0])):
        argv[0], python = installed
    elif argv and re.fullmatch(r"\w+", argv[0]):
        raise HloprobeError(
            f"After `--`, `{argv[0]}` was not found as a Python program. Name its interpreter, as in"
            " `-- python train.py ARGS` or `-- python -m pytest ARGS`."
        )
    if (
        not argv
        or (argv[0] != "-m" and (argv[0].startswith("-") or not (python or argv[0].endswith(".py"))))
        or argv == ["-m"]
    ):
        raise HloprobeError(
            "After `--`, give a Python command: -- python train.py ARGS, -- python -m package ARGS, or -- pytest ARGS."
        )
    if argv[0] != "-m" and not os.path.exists(argv[0]):
        raise HloprobeError(f"{argv[0]} does not exist. Give the script's path after `-- python`.")
    if python and os.sep not in python:
        # A bare `python` outside the environment that holds hloprobe often has no framework at all.
        found = shutil.which(python)
        usable = (
            found and subprocess.run([found, "-c", _HAS_FRAMEWORK], capture_output=True, check=False).returncode == 0
        )
        python = found if usable else None
    return Workload("script", argv=argv, module=module), python


def _console_script(name: str) -> tuple[str, str] | None:
    """The file and the interpreter of a command such as `pytest`."""
    # The one on PATH may be a shell script that names no interpreter, as pyenv's shims are.
    for found in filter(None, (shutil.which(name), shutil.which(name, path=os.path.dirname(sys.executable)))):
        with open(found, "rb") as file:
            if python := re.match(rb"#!\s*(?:\S*/env\s+)?(\S*python[\d.]*)\s", file.read(512)):
                return found, os.fsdecode(python[1])
    return None


def interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    path = Path(python).expanduser()
    found = shutil.which(str(path / "bin" / "python") if path.is_dir() else str(path) if os.sep in python else python)
    if found is None:
        raise HloprobeError(
            f"{python} is not a program. Give --python the path of an interpreter, or of its environment."
        )
    return os.path.abspath(found)  # Resolving links would lead out of a virtual environment.


def likely_framework(source: Workload) -> str:
    """Only a guess, to start importing early."""
    if source.can_run_again and os.path.isfile(source.file):
        text = Path(source.file).read_bytes()
        return "tensorflow" if re.search(rb"(import|from) (tensorflow|keras)", text) and b"jax" not in text else "jax"
    return "tensorflow" if source.kind == "saved_model" else "jax"


def for_worker(source: Workload, scratch: Path, note: Callable[[str], None]) -> dict[str, Any]:
    prepared = hlo_workloads.prepare(Path(source.file), source.wanted, scratch, note) if source.kind == "file" else {}
    return source.as_dict() | prepared

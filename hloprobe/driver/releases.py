"""Builds an environment for a release of JAX, with uv. Nothing else in hloprobe installs anything."""

import ast
import fcntl
import glob
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from hloprobe.errors import HloprobeError
from hloprobe.program.origins import parsed
from hloprobe.progress import Say
from hloprobe.run.workload import Workload

_DESCRIBE = """
import importlib.metadata as m, json, site, sys
owners = {name: {d: m.version(d) for d in dists} for name, dists in m.packages_distributions().items()}
print(json.dumps({"minor": sys.version_info[1], "sites": site.getsitepackages(), "owners": owners}))
"""
_PLUGIN = re.compile(r"jax[-_](cuda|rocm)\d+[-_](plugin|pjrt)")
_NEWER_PYTHONS = 4


@dataclass
class Environments:
    base: str  # The interpreter whose other packages are kept.
    workload_file: Path | None
    versions: tuple[str, ...]
    say: Say
    platform: str = ""  # Of a --target, whose compiler is then installed too.

    def python(self, version: str) -> str:
        """Built once, and kept in the cache."""
        interpreter, wanted = self._interpreter, self._packages(version)
        others = [] if interpreter == self.base else self._imported
        key = hashlib.sha256(json.dumps([self.base, interpreter, wanted, others]).encode()).hexdigest()[:10]
        folder = platformdirs.user_cache_path("hloprobe") / "environments" / f"jax-{version}-{key}"
        python = str(folder / "bin" / "python")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f".{folder.name}.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Another command may be building the same.
            if not (folder / "complete").exists():
                self._build(folder, wanted + others)
        return python

    def _packages(self, version: str) -> list[str]:
        is_old, plugins, others = tuple(map(int, version.split("."))) < (0, 6), self._plugins, []
        if self.platform == "cuda" and (is_old or not plugins):
            # Old releases cannot find the files of a later ptxas.
            plugins, others = ["jax-cuda12-plugin", "jax-cuda12-pjrt"], ["nvidia-cuda-nvcc-cu12" + "<12.7" * is_old]
        elif not self.platform and self._interpreter != self.base:
            # Another Python shares no package, and without NVIDIA's libraries JAX would fall back to the CPU.
            plugins = [re.sub(r"(?<=cuda\d\d.plugin)$", "[with-cuda]", name) for name in plugins]
        jax = "jax[tpu]" if self.platform == "tpu" else "jax"
        return [*(f"{name}=={version}" for name in [jax, "jaxlib", *plugins]), *others, *["numpy<2.5"] * is_old]

    def _build(self, folder: Path, packages: list[str]) -> None:
        self.say(f"Fetching {', '.join(packages)} and what they need, into {folder}", keep=True)
        shutil.rmtree(folder, ignore_errors=True)
        _uv("venv", "--python", self._interpreter, str(folder))
        install = ["pip", "install", "--python", str(folder / "bin" / "python"), *packages]
        # The same NumPy and SciPy where the release allows it, so that only JAX differs.
        if _uv(*install, *(pin for name in ("numpy", "scipy") for pin in self._pins(name)), check=False).returncode:
            _uv(*install)
        if self._interpreter == self.base:
            lines = (f"import site; site.addsitedir({site!r})\n" for site in self._described["sites"])
            (next(folder.glob("lib/python*/site-packages")) / "other-packages.pth").write_text("".join(lines))
        (folder / "complete").touch()

    def between(self) -> list[str]:
        """The releases after the first version and before the second, oldest first."""
        found: list[str] = []
        low, high = self.versions
        while version := _newest(self._interpreter, f"jaxlib>{low},<{found[-1] if found else high}"):
            found.append(version)
        return found[::-1]

    @cached_property
    def _interpreter(self) -> str:
        """One Python for every release: the workload's if it suits both, or else a newer one that is installed."""
        minor = self._described["minor"]
        newer = (_uv("python", "find", "--system", f"3.{minor + n}", check=False) for n in range(1, _NEWER_PYTHONS))
        for python in (self.base, *(done.stdout.strip() for done in newer if not done.returncode)):
            if all(_newest(python, f"jaxlib=={version}") for version in self.versions):
                if python != self.base:
                    self.say(f"Python 3.{minor} lacks jax {' or '.join(self.versions)}, so {python} is used", keep=True)
                return python
        raise HloprobeError(
            f"The package index has no jaxlib {' and '.join(self.versions)} for Python 3.{minor}, or for a newer"
            " one that is installed. Check the versions and the index, or give --python an interpreter that suits."
        )

    @cached_property
    def _described(self) -> dict[str, Any]:
        return dict(json.loads(subprocess.run([self.base, "-c", _DESCRIBE], capture_output=True, check=True).stdout))

    @property
    def _plugins(self) -> list[str]:
        return sorted({name for own in self._described["owners"].values() for name in own if _PLUGIN.fullmatch(name)})

    @property
    def _imported(self) -> list[str]:
        """What the workload and its neighbours import, at today's versions: another Python cannot share their files."""
        names, files = set[str](), [self.workload_file] if self.workload_file else []
        for file in files:
            for node in ast.walk(parsed(file.read_text(errors="replace")) or ast.Module([], [])):
                listed = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
                listed += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
                for name in {name.partition(".")[0] for name in listed} - names:
                    names.add(name)
                    files += (
                        [*files[0].parent.glob(f"{name}.py"), *files[0].parent.glob(f"{name}/**/*.py")] if name else []
                    )
        return sorted({pin for name in names - {"jax", "jaxlib", "numpy", "scipy"} for pin in self._pins(name)})

    def _pins(self, module: str) -> list[str]:
        return [f"{name}=={version}" for name, version in self._described["owners"].get(module, {}).items()]


def python_with(version: str, base: str, source: Workload | None, say: Say) -> str:
    """Returns an interpreter that has this release of JAX, and the other packages of `base`."""
    if not is_a_release(version):
        raise HloprobeError(f"--jax is `{version}`. Give a release, as in --jax 0.4.35.")
    if source and source.kind == "object":
        raise HloprobeError("A function cannot move to another release of JAX. Put it in a workload file.")
    platform = source.target["platform"] if source and source.target else ""
    return Environments(base, file_of(source) if source else None, (version,), say, platform).python(version)


def is_a_release(version: str) -> bool:
    return re.fullmatch(r"\d+(\.\d+)+", version) is not None


def file_of(source: Workload) -> Path | None:
    path = Path(source.file)
    return path if path.is_file() and path.suffix == ".py" else None


def cached_pythons(version: str) -> list[str]:
    """Returns the interpreters that earlier commands built for this release."""
    folder = platformdirs.user_cache_path("hloprobe") / "environments"
    return [
        str(mark.parent / "bin" / "python") for mark in sorted(folder.glob(f"jax-{glob.escape(version)}-*/complete"))
    ]


def _newest(python: str, requirement: str) -> str | None:
    done = _uv(
        "pip", "compile", "-", "--python", python, "--no-deps", "--only-binary", ":all:", given=requirement, check=False
    )
    if done.returncode and "No solution" not in done.stderr:
        raise HloprobeError(f"uv could not ask the package index: {done.stderr.strip()[-400:]}")
    found = re.search(r"(?m)^jaxlib==(\S+)", done.stdout)
    return found[1] if found else None


def _uv(*arguments: str, given: str = "", check: bool = True) -> subprocess.CompletedProcess[str]:
    program = shutil.which("uv", path=os.path.dirname(sys.executable)) or shutil.which("uv")
    if program is None:
        raise HloprobeError(f"--jax needs uv. Run: {sys.executable} -m pip install uv  (the extra hloprobe[releases])")
    # pyenv hides the versions that are not selected.
    hidden = sorted(Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser().glob("versions/*/bin"))
    variables = {
        "UV_PYTHON_DOWNLOADS": "never",
        "PATH": os.pathsep.join([*map(str, hidden), os.environ.get("PATH", "")]),
    }
    environment = {"UV_SYSTEM_CERTS": "true"} | os.environ | variables
    done = subprocess.run(
        [program, *arguments], input=given, capture_output=True, text=True, env=environment, check=False
    )
    if check and done.returncode:
        raise HloprobeError(f"`uv {' '.join(arguments[:2])}` failed: {done.stderr.strip()[-600:]}")
    return done

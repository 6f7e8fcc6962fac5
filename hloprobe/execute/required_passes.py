"""Remembers, between runs, the passes that a version of XLA could not do without. It only decides their order."""

import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from hloprobe.run.records import Environment


def recalled(environment: Environment) -> set[str]:
    try:
        return set(_file(environment).read_text(encoding="utf-8", errors="replace").splitlines())
    except OSError:
        return set()


def remember(environment: Environment, name: str) -> None:
    if name not in recalled(environment):
        with suppress(OSError):  # A home that cannot be written costs only the order.
            _file(environment).parent.mkdir(parents=True, exist_ok=True)
            with _file(environment).open("a", encoding="utf-8") as file:
                file.write(f"{name}\n")


def _file(environment: Environment) -> Path:
    name = "-".join([environment.platform, *(f"{name}-{version}" for name, version in environment.versions.items())])
    return platformdirs.user_cache_path("hloprobe") / "needed-passes" / re.sub(r"[^\w.-]", "_", f"{name}.txt")

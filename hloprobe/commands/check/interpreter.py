"""Finds an interpreter that can time an earlier run's program."""

import shutil
import sys

from hloprobe.driver import releases
from hloprobe.driver.choose_interpreters import misfit_of
from hloprobe.execute import trust
from hloprobe.execute.workers import Workers
from hloprobe.run.folder import RunFolder


def interpreter_for(workers: Workers, earlier: RunFolder) -> str | None:
    """Returns an interpreter here that has another run's versions: the one that it names, ours, or a cached one."""
    recorded, versions = earlier.header.pythons[0], earlier.captures[0].environment.versions
    if versions == workers.run.captures[0].environment.versions:
        return workers.run.header.pythons[0]
    allowed = [recorded] if trust.Trust(earlier).allows(trust.interpreter(recorded)) else []
    at_hand = filter(shutil.which, [*allowed, sys.executable, *releases.cached_pythons(versions.get("jax", ""))])
    return next((python for python in at_hand if not misfit_of(workers, earlier, 0, python)), None)

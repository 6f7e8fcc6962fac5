"""Makes a run fit to go on here, wherever it was recorded."""

import shutil
import sys

from hloprobe import platforms
from hloprobe.errors import HloprobeError
from hloprobe.execute import trust
from hloprobe.execute.capturing import START_UP_SECONDS
from hloprobe.execute.processes import WorkerFailed
from hloprobe.execute.workers import Workers
from hloprobe.run.folder import RunFolder
from hloprobe.worker import messages


def choose_interpreters(workers: Workers, allowed: trust.Trust, named: list[str]) -> None:
    """The one that the user names; else the run's, if it is allowed and here; else our own. Versions must fit."""
    run, recorded = workers.run, workers.run.header.pythons
    chosen = dict(zip(recorded, named, strict=False))
    for number, python in enumerate(recorded):
        is_usable = allowed.allows(trust.interpreter(python)) and shutil.which(python)
        chosen.setdefault(python, python if is_usable else sys.executable)
        if chosen[python] != python and (misfit := misfit_of(workers, run, number, chosen[python])):
            remedy = "Name an interpreter that fits with --python, or start a new run."
            if shutil.which(python) and not is_usable:
                remedy += f" The run names {python}; if you trust its sender, allow that with: {allowed.command}"
            raise HloprobeError(f"{allowed.label} was measured with {misfit}. {remedy}")
    run.header.pythons = [chosen[python] for python in recorded]
    allowed.add(map(trust.interpreter, run.header.pythons))


def misfit_of(workers: Workers, run: RunFolder, number: int, python: str) -> str | None:
    if number not in run.captures:
        return None
    then = run.captures[number].environment
    had = then.packages
    with workers.fork_server(python, None, {}).spawn({}) as worker:
        try:
            now = worker.ask(messages.StartFramework(run.captures[number].framework), 5 * START_UP_SECONDS)
        except WorkerFailed as failure:
            return f"{had}, which does not start in {python} ({str(failure).splitlines()[-1]})"
    if now["versions"] != then.versions:
        return f"{had}, and {python} has {', '.join(map(' '.join, now['versions'].items()))}"
    if run.has_device and platforms.recorded_name(now["platform"]) != then.platform:
        return f"the device {then.device}, and {python} finds {now['device']}"
    return None

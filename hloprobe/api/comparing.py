"""`compare`: two interpreters, two files, two revisions or two releases."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from hloprobe import policy
from hloprobe.analysis.verdicts.outcomes import Outcome
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.api import measuring
from hloprobe.api.runs import Run, load
from hloprobe.errors import HloprobeError
from hloprobe.execute import revisions, workloads
from hloprobe.execute.opening import Request
from hloprobe.execute.releases import Environments
from hloprobe.progress import Say
from hloprobe.run.folder import RunFolder
from hloprobe.strategies.bisection import bisect
from hloprobe.strategies.undoing import undo

USAGE = """Say what to compare, in one of these ways:
    hloprobe compare old.py new.py
    hloprobe compare model.py --rev main [--rev other]
    hloprobe compare model.py --jax 0.10.2 --jax 0.11.1
    hloprobe compare model.py --python OLD --python NEW"""


@contextmanager
def between_revisions(request: Request, names: list[str], shared: list[str]) -> Iterator[Request]:
    """Yields the request for copies of these revisions. With one revision, the other side is the work tree."""
    source = request.source
    if source is None or source["kind"] not in ("function", "script") or len(names) > 2:
        raise HloprobeError(f"--rev takes one or two revisions of a workload file or a script.\n{USAGE}")
    root = revisions.repository_of((_file_of(source) or Path("_")).absolute().parent)
    with revisions.own_folder(root) as folder:
        old, new = (revisions.at_revision(source, name, root, folder, shared) for name in [*names, None][:2])
        yield replace(request, source=old, other_source=new, directory=str(folder))


def between_releases(request: Request, versions: list[str], bisects: bool, say: Say) -> Run:
    if len(versions) != 2 or not all(re.fullmatch(r"\d+(\.\d+)+", version) for version in versions):
        raise HloprobeError("Give --jax twice, each a release: --jax 0.10.2 --jax 0.11.1")
    if request.source is None or request.source["kind"] == "object" or len(request.pythons) > 1:
        raise HloprobeError("--jax needs a workload file or a script, and at most one --python for its other packages.")
    if bisects and versions != sorted(set(versions), key=lambda version: [*map(int, version.split("."))]):
        raise HloprobeError("For --bisect, give the older release first.")
    if bisects and request.source["kind"] == "script" and not request.may_rerun:
        raise HloprobeError(
            "--bisect runs the script twice for each release that it tries, and once more at the end."
            " If that is safe, add --rerun. Or give a workload file."
        )
    base = request.pythons[0] if request.pythons else workloads.interpreter(None)
    environments = Environments(base, _file_of(request.source), (versions[0], versions[1]), say)
    pythons = [environments.python(version) for version in versions]
    run = measuring.measured(replace(request, pythons=pythons), say)
    loss = _outcome(run)
    if not bisects:
        return run
    folder = RunFolder(run.path)
    if not (loss.timing and loss.timing.verdict is Verdict.SLOWER and loss.speedup):
        folder.note(f"jax {versions[1]} was not shown to be slower, so there was nothing to bisect.")
        return load(run.path)

    def against_oldest(version: str) -> Outcome | None:
        say(f"Trying jax {version}", keep=True)
        try:
            with tempfile.TemporaryDirectory(prefix="hloprobe-") as scratch:
                both = [pythons[0], environments.python(version)]
                return _outcome(measuring.measured(replace(request, pythons=both, output=Path(scratch, "run")), say))
        except HloprobeError as error:
            folder.note(f"jax {version} could not be timed: {str(error).splitlines()[-1]}")
            return None

    folder.header.bisection = found = bisect(
        [versions[0], *environments.between(), versions[1]], loss.speedup, against_oldest
    )
    folder.save_header()
    say(f"Looking for what undoes the loss in jax {found.first_slow}", keep=True)
    options = replace(request.options, budget=request.options.budget or policy.UNDOING_SECONDS)
    slow = [environments.python(found.first_slow)]
    measuring.measured(
        replace(request, kind="sweep", options=options, pythons=slow, output=folder.undoing_path), say, undo
    )
    return load(run.path)


def _outcome(run: Run) -> Outcome:
    return run._study.ranked[0]


def _file_of(source: workloads.Source) -> Path | None:
    path = Path(source["argv"][0] if source["kind"] == "script" else source.get("path", ""))
    return path if path.is_file() and path.suffix == ".py" else None

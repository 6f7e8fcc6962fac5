"""Has the baseline held against its references, for `numerics` and for settings whose outputs differ."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hloprobe import policy
from hloprobe.errors import HloprobeError
from hloprobe.execute.processes import Worker, WorkerFailed, free_memory
from hloprobe.run.records import BASELINE
from hloprobe.worker import messages
from hloprobe.worker.evidence import Examination, Taps

if TYPE_CHECKING:
    from hloprobe.execute.workers import Workers


class References:
    """Each is made once, by the first compile that needs it, and saved beside the baseline's outputs."""

    def __init__(self, workers: "Workers") -> None:
        self._workers, self._lock = workers, threading.Lock()
        self._has_movement = self._has_results = False

    @property
    def folder(self) -> Path:
        return self._workers.scratch / "outputs"

    def add_movement(self) -> None:
        with self._lock, suppress(WorkerFailed):
            if not self._has_movement:
                self._has_movement = True
                with self._baseline() as worker:
                    worker.ask(messages.SaveMovement(BASELINE, str(self.folder)), 4 * self._workers.limits.call)

    def add_results(self) -> None:
        """For a sweep, which should not wait long for them."""
        with self._lock:
            if self._has_results:
                return
            seconds = policy.REFERENCE_SECONDS + (self._workers.limits.baseline_compile or 0)
            if failure := next(filter(None, (e.failure for e in self.examine(seconds, only_references=True))), None):
                self._workers.run.note(
                    f"Which side is right was not checked, since running op by op failed: {failure}."
                    " `hloprobe numerics` allows it more time."
                )

    def examine(self, seconds: float, only_references: bool = False) -> Iterator[Examination]:
        run, self._has_results = self._workers.run, True
        units, free = run.captures[0].units, self._workers.room.free_bytes or free_memory()
        # A search stops by itself in time. This is for a run that never ends.
        limit = seconds if only_references else 3 * seconds + self._workers.limits.compile
        done = 0
        while done < len(units):
            try:
                with self._baseline() as worker:
                    for number, unit in list(enumerate(units))[done:]:
                        folders = str(self.folder / str(number)), str(run.reproducer_path(unit.id).resolve())
                        tolerance, share = run.header.options.tolerance, seconds / len(units)
                        yield worker.ask(
                            messages.Examine(BASELINE, number, *folders, tolerance, free, share, only_references), limit
                        )
                        done += 1
            except WorkerFailed as failure:
                self._workers.check_disk(str(failure))
                said = next((line for line in str(failure).splitlines() if line and not line.startswith(" ")), "")
                yield Examination(
                    units[done].id, failure=said[:1].lower() + said[1:].partition("; --timeout")[0].rstrip(".")
                )
                done += 1

    def tap(self, names: dict[str, dict[str, str]], step: int | None, path: Path) -> Taps:
        tolerance = self._workers.run.header.options.tolerance
        try:
            with self._baseline() as worker:
                return worker.ask(messages.Tap(BASELINE, names, step, str(path), tolerance), policy.BASELINE_LIMIT)
        except WorkerFailed as failure:
            raise HloprobeError(f"Tapping failed:\n\n{failure}") from None

    @contextmanager
    def _baseline(self) -> Iterator[Worker]:
        workers = self._workers
        if workers.kept:
            workers.kept.close()  # It would dump every op that it compiled.
        baseline = workers.run.setting(BASELINE)
        with workers.spawn(baseline) as worker:
            worker.ask(workers.compile_message(baseline), workers.limits.compile)
            yield worker

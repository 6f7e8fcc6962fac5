"""Measures time per kernel, after a round's timed calls."""

from collections import Counter
from pathlib import Path

from hloprobe.analysis.verdicts.outcomes import outcomes
from hloprobe.dump.profile import Event, kernel_times, read_events
from hloprobe.errors import HloprobeError
from hloprobe.harness.capturing import check_disk
from hloprobe.harness.lab import Lab
from hloprobe.harness.processes import Worker, WorkerFailed
from hloprobe.hlo.kernels import kernels
from hloprobe.run.records import BASELINE, Profile, Round, Setting, Status

# Winners are profiled this often, since their kernels' times name the culprit.
WINNER_PROFILES = 3
# A long loop of tiny kernels makes a trace of gigabytes. These are about 10,000 and 300,000 events.
USUAL_BYTES, MAX_BYTES = 1_000_000, 30_000_000
_TOO_MANY = "its loops run too many kernels to trace"


def due(lab: Lab, settings: list[Setting]) -> set[str]:
    """The baseline is profiled beside any of them, so that both profiles are of one moment."""
    now = outcomes(lab.run)
    done = Counter(name for round_ in lab.run.rounds for name in {p.setting for p in round_.profiles})
    failed = {p.setting for round_ in lab.run.rounds for p in round_.profiles if not p.device}
    wanted = set()
    for setting in settings:
        speedup = now[setting.name].speedup or 1.0
        matters = speedup > 1.1 or (setting.capture and speedup < 1 / 1.1)
        if setting.xla and done[setting.name] < (WINNER_PROFILES if matters else 1):
            wanted.add(setting.name)
    return (wanted | {BASELINE} if wanted or not done[BASELINE] else wanted) - failed


def profile(lab: Lab, round_: Round, setting: Setting, worker: Worker, compile_first: bool = False) -> None:
    modules = {record: lab.module(setting.name, record.id) for record in lab.run.results[setting.name].modules}
    seconds = sum(min(s.seconds) for s in round_.samples if s.setting == setting.name)
    loops = any(kernel.in_loop for module in modules.values() for kernel in kernels(module))
    try:
        if compile_first:
            lab.load(worker, setting, reuse=False)
        calls, events = _trace(lab, worker, seconds, loops)
    except (WorkerFailed, HloprobeError) as failure:
        check_disk(lab, str(failure))
        timed_out = loops and isinstance(failure, WorkerFailed) and failure.status is Status.TIMEOUT
        lab.note(
            f"`{setting.name}` has no time per kernel: {_TOO_MANY if timed_out else str(failure).splitlines()[0]}."
        )
        calls, events = 1, {}
    for record, module in modules.items():
        found = kernel_times(events.get(record.unit, []), module, calls)
        round_.profiles += [Profile(setting.name, record.id, t.device, t.kernels, t.unmatched) for t in found]
        round_.profiles += [] if found else [Profile(setting.name, record.id, "", {}, 0.0)]


def _trace(lab: Lab, worker: Worker, seconds: float, loops: bool) -> tuple[int, dict[str, list[Event]]]:
    def record(calls: int) -> dict[str, Path]:
        # Starting a device's profiler is slow in itself.
        limit = (4 if loops and lab.platform == "cpu" else 60) + 10 * calls * seconds
        return {
            unit: Path(path)
            for unit, path in worker.ask("profile", limit, calls=calls, folder=str(lab.scratch)).items()
        }

    # Starting the profiler unsettles the allocator for a few calls, which a median of many leaves out.
    calls = 1 if seconds > 1 else 3 if seconds > 0.05 else 5 if seconds > 0.005 else 15
    paths = record(1 if loops else calls)
    if loops:
        size = sum(path.stat().st_size for path in paths.values())
        if size > MAX_BYTES:
            raise HloprobeError(_TOO_MANY)
        calls = max(min(calls, USUAL_BYTES // max(size, 1)), 1)
        paths = record(calls) if calls > 1 else paths
    return calls, {unit: read_events(path) for unit, path in paths.items()}

"""A simulation, and no measurement: how long the recorded H200 sweep of pair_forces would take on 16 cores.

PYTHONPATH=tests python experiments/gpu_simulation.py

The real strategy runs against the fake executor, which plays back that run's HLO, times and compile times.
"""

import shutil
import tempfile
from pathlib import Path

from fake_executor import playback

from hloprobe.commands.sweep.strategy import sweep
from hloprobe.execute.capacity import processes_that_fit
from hloprobe.platforms.base import DeviceState
from hloprobe.race.context import Context
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import BASELINE

CORES, CARD = 16, DeviceState(139 << 30, is_exclusive=False)
# On that machine 23 compiles, one at a time, took 38 s, of which 16 were in XLA.
WORKER_SECONDS = (38 - 16) / 23
# Assumed: importing JAX and capturing; and loading, timing and tracing one setting in a round.
START_SECONDS, SAMPLE_SECONDS = 5.0, 0.2


def simulate(folder: Path) -> dict[str, float]:
    """Seconds, by stage."""
    recorded = RunFolder(folder)
    executor = playback(recorded, WORKER_SECONDS)
    executor.compiles_at_once = min(CORES, processes_that_fit(CARD, recorded.results[BASELINE].temp_bytes))
    executor.round_seconds, executor.sample_seconds = WORKER_SECONDS, SAMPLE_SECONDS
    baseline, times = executor.now(), []
    sweep(Context.of(executor.run, executor, lambda text, keep=False: times.append(executor.now())))
    compiled = times[len(executor.run.results) - 2]
    return {
        "start and capture": START_SECONDS,
        "the baseline, then again to find its passes": 2 * baseline,
        f"{len(executor.run.results) - 1} compiles, {executor.compiles_at_once} at once": compiled - baseline,
        f"{len(executor.run.rounds)} rounds": executor.now() - compiled,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(Path(__file__).parent.parent / "tests/data/h200-pair_forces.tar.xz", scratch)
        stages = simulate(Path(scratch, "h200-pair_forces"))
    for stage, seconds in [*stages.items(), ("simulated total", sum(stages.values()))]:
        print(f"{seconds:5.1f} s  {stage}")

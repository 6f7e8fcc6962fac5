"""Times a workload file against edited copies of it, with nothing of hloprobe.

python experiments/follow_patch.py ORIGINAL COPY...

Each file has a process of its own, since an edit may set XLA_FLAGS. They take turns, in random order.
"""

import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

TURNS, LAUNCHES = 40, 2
SIDE = """
import runpy, statistics, sys, time
fn, args = runpy.run_path(sys.argv[1])["workload"]()
import jax, numpy
fn, args = fn if hasattr(fn, "lower") else jax.jit(fn), jax.device_put(args)
numpy.savez(sys.argv[2], *jax.tree.leaves(fn(*args)))
print("ready", flush=True)
for _ in sys.stdin:
    times = []
    while len(times) < 3 or sum(times) < 0.03:
        start = time.perf_counter()
        jax.block_until_ready(fn(*args))
        times.append(time.perf_counter() - start)
    print(statistics.median(times[1:]), flush=True)
"""


def compare(original: Path, copies: list[Path]) -> list[tuple[float, float]]:
    """For each copy, its speed-up and the largest relative error of an output."""
    if not copies:
        return []
    with tempfile.TemporaryDirectory() as folder:
        saved = [Path(folder, f"{number}.npz") for number in range(len(copies) + 1)]
        launches = [_launch([original, *copies], saved) for _ in range(LAUNCHES)]
        ours, *theirs = ([*np.load(path).values()] for path in saved)
    errors = [
        max(float(np.linalg.norm(a - b) / (np.linalg.norm(a) or 1)) for a, b in zip(ours, other, strict=True))
        for other in theirs
    ]
    return list(zip(map(statistics.geometric_mean, zip(*launches, strict=True)), errors, strict=True))


def _launch(files: list[Path], saved: list[Path]) -> list[float]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    sides = {
        subprocess.Popen([sys.executable, "-c", SIDE, *pair], **pipes): [] for pair in zip(files, saved, strict=True)
    }
    for side in sides:
        assert "ready\n" in side.stdout, "the workload failed"
    for _ in range(TURNS):
        for side in random.sample(list(sides), len(sides)):
            side.stdin.write("\n")
            sides[side].append(float(side.stdout.readline()))
    for side in sides:
        side.communicate()
    first, *others = sides.values()
    return [statistics.median(a / b for a, b in zip(first, times, strict=True)) for times in others]


if __name__ == "__main__":
    for path, (gain, error) in zip(sys.argv[2:], compare(Path(sys.argv[1]), sys.argv[2:]), strict=True):
        print(f"{path}: {gain:.2f}x; outputs within {error:.1e}")

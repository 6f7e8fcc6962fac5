"""`numerics` on seeded models with a planted fault or none, and what it costs at ten times the size.

python numerics_benchmark.py FOLDER [planted] [clean] [scaling] [memory] [--first SEED] [--count 40]

The wrong op is one that jax 0.10.2 really miscompiles, so run this on that version.
"""

import argparse
import contextlib
import itertools
import os
import random
import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import planted_models
import psutil
from common import HLOPROBE, ROOT, hloprobe

# By kind: the verdicts that are right, and bodies for `plant(x, seed)`.
PLANTS = {
    "wrong op": (
        {"miscompiled"},
        [
            "v = lax.optimization_barrier((jnp.abs(seed[:4, None]) * 99).astype(jnp.int32) + 1) * 3\n"
            "v = v.at[1:].set(v[:-1]).reshape(1, 4, 1)  # planted\n"
            "return x * (1 + jnp.sort(v, axis=1)[0, 3, 0] / 50)"
        ],
    ),
    "NaN": (
        {"not-finite"},
        [
            "bent = jnp.log(x + seed)  # planted\nreturn x + bent",
            "peak = jnp.exp(x * 4000)  # planted\nreturn x * peak / (1 + peak)",
            "kept = jax.nn.relu(seed)\nscale = kept / kept  # planted\nreturn x * scale",
        ],
    ),
    "cancellation": (
        {"rounding", "agrees"},
        [
            "y = x + 20\nmean, square = y.mean(-1, keepdims=True), (y * y).mean(-1, keepdims=True)\n"
            "variance = square - mean * mean  # planted\nreturn x * variance * 100",
            "near = jnp.cos(x / 20)\ngap = 1 - near  # planted\nreturn gap * 8000",
            "high, low = jnp.sqrt(3e4 + x), jnp.sqrt(3e4 + seed)\nslope = high - low  # planted\nreturn slope * 350",
        ],
    ),
}
# Not every context miscompiles. This asks without hloprobe.
SAME = """import jax, runpy, sys
fn, args = runpy.run_path(sys.argv[1])["workload"]()
args = jax.tree.map(jax.numpy.asarray, args)
pairs = zip(jax.tree.leaves(fn(*args)), jax.tree.leaves(jax.jit(fn)(*args)))
sys.exit(any(abs(one - other).max() > 1e-3 * abs(one).max() for one, other in pairs))"""
# A user's own compile and call.
PLAIN = """import jax, runpy, sys
fn, args = runpy.run_path(sys.argv[1])["workload"]()
jax.block_until_ready(jax.jit(fn)(*args))"""


def written(path: Path, seed: int, body: str) -> int:
    """Returns the planted line."""
    text = planted_models.model(seed, clean=True).text.replace("return x + seed", body.replace("\n", "\n        "))
    path.write_text(text)
    return next((number for number, line in enumerate(text.splitlines(), 1) if planted_models.MARK in line), 0)


def planted(folder: Path, seeds: range) -> None:
    lines, verdicts, done = 0, 0, 0
    for seed in itertools.count(seeds.start):
        if done == len(seeds):
            break
        kind, (right, bodies) = list(PLANTS.items())[seed % len(PLANTS)]
        line = written(program := folder / f"planted_{seed}.py", seed, random.Random(seed).choice(bodies))
        if kind == "wrong op" and subprocess.run([sys.executable, "-c", SAME, program], check=False).returncode == 0:
            print(f"{seed} {kind}: left out, since jit gives the eager result")
            continue
        done += 1
        found, seconds = hloprobe("numerics", program.name, "-o", f"planted-{seed}", cwd=folder)
        is_first = found["source"][:1] == [f"{program.name}:{line}"]
        lines, verdicts = lines + is_first, verdicts + (found["verdict"] in right)
        print(
            f"{seed} {kind}: {found['verdict']}, {'first' if is_first else found['source']}, {seconds:.0f} s",
            flush=True,
        )
    print(f"the line is first in {lines} of {len(seeds)}, and the verdict is right in {verdicts}")


def clean(folder: Path, seeds: range) -> None:
    verdicts = Counter()
    for seed in seeds:
        written(program := folder / f"clean_{seed}.py", seed, "return x + seed")
        verdicts[hloprobe("numerics", program.name, "-o", f"clean-{seed}", cwd=folder)[0]["verdict"]] += 1
    print(f"clean models: {dict(verdicts)}")


def scaling(folder: Path, seeds: range) -> None:
    def miscompiles(seed: int, layers: int) -> bool:
        written(program := folder / f"layers_{layers}.py", seed, PLANTS["wrong op"][1][0])
        text = re.sub(r"for _ in range\(\d\)", f"for _ in range({layers})", program.read_text())
        program.write_text(re.sub(r"number == \d", f"number == {layers - 2}", text).replace("(0, 0.1", "(0, 0.05"))
        is_unrolled = "number ==" in text  # A scan has the same ops at any depth.
        return is_unrolled and subprocess.run([sys.executable, "-c", SAME, program], check=False).returncode == 1

    next(seed for seed in seeds if miscompiles(seed, 4) and miscompiles(seed, 40))
    for layers in (4, 40):
        program = folder / f"layers_{layers}.py"
        found, seconds = hloprobe("numerics", program.name, "-o", f"layers-{layers}", cwd=folder)
        print(
            f"{layers} layers: {found['verdict']}, {found['compiles']} compiles to bisect,"
            f" {len(found['passes'])} passes, {seconds:.0f} s"
        )


def memory(folder: Path, seeds: range) -> None:
    for program in (ROOT / "tests/workloads/saved_activations.py", ROOT / "experiments/real_programs/flax_decoder.py"):
        own = most_memory([sys.executable, "-c", PLAIN, program])
        ours = most_memory([*HLOPROBE, "numerics", program, "-o", folder / f"memory-{program.stem}"])
        print(f"{program.stem}: {ours / 1e6:.0f} MB against the program's {own / 1e6:.0f} MB, {ours / own:.1f} times")


def most_memory(command: list) -> int:
    """Of the command and all that it starts, with shared pages counted once."""
    process, most = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(process.pid)
            most = max(most, sum(own.memory_full_info().pss for own in [top, *top.children(recursive=True)]))
        time.sleep(0.02)
    assert process.returncode == os.EX_OK
    return most


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["planted", "clean", "scaling", "memory"])
    parser.add_argument("--first", type=int, default=100)
    parser.add_argument("--count", type=int, default=40)
    given = parser.parse_intermixed_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for part in (planted, clean, scaling, memory):
        if part.__name__ in given.parts:
            part(given.folder.resolve(), range(given.first, given.first + given.count))

"""`profile`: what it costs, whether its peak is XLA's, and whether planted lines come first.

python profile_benchmark.py FOLDER [cost] [scaling] [peak] [planted] [clean]
"""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import planted_models
from common import EXAMPLES, ROOT, hloprobe

from hloprobe.api.runs import load

# What a user's own compile and calls cost, in a process of its own.
PLAIN = """
import json, runpy, sys, time, jax
began = time.perf_counter()
fn, args = runpy.run_path(sys.argv[1])["workload"]()
start = time.perf_counter()
compiled = (fn if hasattr(fn, "lower") else jax.jit(fn)).lower(*args).compile()
seconds, m = time.perf_counter() - start, compiled.memory_analysis()
held = m.argument_size_in_bytes + m.output_size_in_bytes - m.alias_size_in_bytes
print(json.dumps([seconds, held + m.temp_size_in_bytes, start - began]))
"""
DECODER, WORKLOADS = ROOT / "experiments/real_programs/flax_decoder.py", ROOT / "tests/workloads"
PEAKS = [
    *(
        EXAMPLES / f"{name}.py"
        for name in ("encoder", "hamming", "row_swap", "pair_forces", "selective_scan", "weno_flow")
    ),
    *(WORKLOADS / f"{name}.py" for name in ("saved_activations", "conv_in_loop", "delay_line")),
    DECODER,
]
CLEAN = [*(EXAMPLES / f"{name}.py" for name in ("stencil", "magic_round", "spectrogram")), WORKLOADS / "kinematics.py"]
# Each has one line that takes the time, and another that holds the memory.
SLOW = [
    "x = x + jnp.sort(jnp.tile(x, (1, 2)), axis=0)[:, :width]",
    "x = x + lax.fori_loop(0, 60, lambda _, v: jnp.sin(v) + jnp.cos(v * 2), x)",
    "x = x + jnp.linalg.matrix_power(jnp.tile(jnp.cov(x.T), (1024 // width,) * 2) / 99, 9)[0, :width]",
]
LARGE = [
    "held = lax.fori_loop(0, 48, lambda k, v: v.at[k].set(seed * k), jnp.zeros((48 * len(x), width)))",
    "held = lax.scan(lambda v, _: (v * 0.5, v + seed), x, length=48)[1].reshape(-1, width)",
    "held = jnp.concatenate([x * k for k in range(48)]) @ jnp.diag(seed)",
]


def plain(program: Path) -> tuple[float, int, float]:
    """The compile's seconds, the peak, and the seconds that the workload itself takes to set up."""
    return json.loads(subprocess.run([sys.executable, "-c", PLAIN, program], capture_output=True, check=True).stdout)


def cost(folder: Path) -> None:
    for program, layers in [
        (EXAMPLES / "stencil.py", 0),
        (EXAMPLES / "selective_scan.py", 0),
        (DECODER, 2),
        (DECODER, 20),
    ]:
        os.environ["LAYERS"] = str(layers)
        compiling, _, setting_up = plain(program)
        found, seconds = hloprobe("profile", program, "-o", folder / f"cost-{program.stem}-{layers}")
        # Two to check its outputs, then in each round three timed and up to nine traced; warming up is not counted.
        calls = (2 + 12 * len(load(found["run"])._study.run.rounds)) * found["ms"] / 1e3
        print(
            f"{program.stem} {layers or ''}: compile {compiling:.1f} s, profile {seconds:.1f} s,"
            f" allowed {1.5 * compiling + calls + 5:.1f} s"
            f"; its own imports and set-up take {setting_up:.1f} s"
        )


def scaling(folder: Path) -> None:
    """After `cost`, whose runs it reads."""
    for layers in (2, 2, 20):  # The first warms the imports.
        start, run = time.perf_counter(), load(folder / f"cost-flax_decoder-{layers}")
        instructions = run.to_dict()["compile"]["instructions"]
        print(f"{layers} layers: {instructions} instructions, analysed in {time.perf_counter() - start:.2f} s")


def peak(folder: Path) -> None:
    os.environ["LAYERS"] = "2"
    for program in PEAKS:
        found, _ = hloprobe("profile", program, "-o", folder / f"peak-{program.stem}")
        print(f"{program.stem}: {found['memory']['peak_bytes'] / plain(program)[1]:.4f} of memory_analysis()")


def planted(folder: Path, count: int = 20) -> None:
    right = [0, 0]
    for seed in range(100, 100 + count):
        rng = random.Random(seed)
        lines = [
            "whole, x, seed = x, *lax.stop_gradient((x, seed))",  # Or a backward pass would hold the most.
            rng.choice(SLOW) + "  # slow",
            rng.choice(LARGE) + "  # large",
            "return whole + x + held[jnp.argmax(x[:, 0])]",
        ]
        text = planted_models.model(seed, clean=True).text.replace("return x + seed", "\n        ".join(lines))
        (program := folder / f"planted_{seed}.py").write_text(text)
        found, _ = hloprobe("profile", program.name, "-o", f"planted-{seed}", cwd=folder)
        firsts = found["lines"][0]["place"], next(iter(found["memory"]["buffers"][0]["source"]), "")
        for at, (mark, first) in enumerate(zip(("# slow", "# large"), firsts, strict=True)):
            number = next(n for n, line in enumerate(text.splitlines(), 1) if mark in line)
            right[at] += first == f"{program.name}:{number}"
            if first != f"{program.name}:{number}":
                print(f"{program.name}: {first} is first, and not {number} {mark}")
    print(f"time: {right[0]} of {count}; memory: {right[1]} of {count}")


def clean(folder: Path) -> None:
    for program in CLEAN:
        found, _ = hloprobe("profile", program, "-o", folder / f"clean-{program.stem}")
        print(f"{program.stem}: {[finding['rule'] for finding in found['findings']]}")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for part in (cost, scaling, peak, planted, clean):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part(Path(sys.argv[1]).resolve())

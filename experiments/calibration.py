"""How often a program is called faster or slower than itself, and how often a planted 20% is found.

python experiments/calibration.py [quiet] [busy] [planted]     default all three

Each copy is a setting that differs by an unused variable, which bypasses the check for identical
programs. Eight share a run, and so a baseline, as the settings of a sweep do. Fourteen more are timed in one process.
"""

import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from common import hloprobe

# Steps of a loop. With $MORE set there are a fifth more, and nothing else changes.
PROGRAM = """
import os, jax, jax.numpy as jnp, numpy as np

def workload():
    steps = {steps} * (6 if os.environ.get("MORE") else 5)
    fn = lambda x: jax.lax.fori_loop(0, steps, lambda _, y: jnp.tanh(y) * 1.01 + x, x)
    return fn, (np.ones({size}, np.float32),)
"""
COPIES, SHARING, PLANTED = 8, 14, 8
# From about 50 µs on one thread to about 50 ms on all.
SIZES = [(3, 4096), (16, 8192), (8, 200_000), (16, 400_000), (32, 1_000_000)]
# Starts and stops at random, since a steady load would be easier.
NEIGHBOUR = """
import random, time
while True:
    end = time.time() + random.expovariate(2)
    while time.time() < end:
        pass
    time.sleep(random.expovariate(4))
"""
# What people do by hand: one process after another, a mean of ten calls each.
IN_TURN = """
import runpy, sys, time, jax, os
fn, args = runpy.run_path(sys.argv[1])["workload"]()
for _ in range(int(sys.argv[2])):
    if os.fork() == 0:
        fn, args = jax.jit(fn), jax.device_put(args)
        fn(*args).block_until_ready()
        start = time.perf_counter()
        for _ in range(10):
            fn(*args).block_until_ready()
        print(time.perf_counter() - start, flush=True)
        os._exit(0)
    os.wait()
"""


def against_itself(path: Path, copies: int) -> tuple[Counter, float, int]:
    verdicts, warned = Counter(), 0
    for start in range(0, copies, 8):
        settings = [f"--env=COPY={n}" for n in range(start, min(start + 8, copies))]
        found, _ = hloprobe("sweep", path, *settings, cwd=path.parent)
        verdicts.update(setting["verdict"] for setting in found["settings"])
        warned += any("too noisy" in warning for warning in found["warnings"])
    return verdicts, found["baseline"]["ms"], warned


def in_turn(path: Path, copies: int) -> int:
    times = list(map(float, subprocess.check_output([sys.executable, "-c", IN_TURN, path, str(copies + 1)]).split()))
    return sum(not 1 / 1.05 < times[0] / other < 1.05 for other in times[1:])


def with_machinery(path: Path, name: str, step: Callable[..., list]) -> list:
    """The outcomes of the settings that `step` makes, raced in a run of their own as named settings are."""
    from hloprobe.driver import open_run
    from hloprobe.driver.requests import request_for
    from hloprobe.progress import say_nothing
    from hloprobe.race.context import Context
    from hloprobe.race.goals import EachVerdict
    from hloprobe.race.race import race
    from hloprobe.run.records import Options
    from hloprobe.verdicts.outcomes import outcomes

    request = request_for("sweep", str(path), [], Options(), output=path.parent / f"{name}-{path.stem}")
    with open_run.opened(request, say_nothing) as executor:
        context = Context.of(executor.run, executor)
        settings = step(context)
        race(context, settings, EachVerdict(context.options.min_effect))
    return [outcomes(executor.run)[setting.name] for setting in settings]


def sharing_a_process(path: Path, copies: int) -> Counter:
    """Each copy disables a pass that does nothing, and gets a false fingerprint so that it is timed."""
    from hloprobe.interventions import DisablePasses
    from hloprobe.run.records import BASELINE, Setting

    def step(context):
        baseline = context.run.results[BASELINE]
        idle = [p.name for p in baseline.passes if not (p.changed or p.pipeline) and "expander" in p.name]
        settings = context.run.plan(Setting.of(DisablePasses((name,))) for name in idle[:copies])
        for result in context.executor.compile(settings, math.inf):
            assert result.modules == baseline.modules
            modules = tuple(replace(module, fingerprint=result.setting) for module in result.modules)
            context.run.add_result(replace(result, modules=modules, outputs=baseline.outputs))
        return settings

    return Counter(outcome.verdict.value for outcome in with_machinery(path, f"shared-{time.time()}", step))


def planted(path: Path, copies: int) -> tuple[Counter, float]:
    """The baseline is the slower program, so a find must also pass the confirming rounds."""
    from hloprobe.interventions import Flag, OtherCapture
    from hloprobe.race.compile_settings import compile_all
    from hloprobe.run.records import Setting

    lean = path.read_text()
    path.write_text(lean.replace('os.environ.get("MORE")', "True"))

    def step(context):
        capture = OtherCapture(context.executor.capture_patched({str(path): lean}), same_outputs=False)
        unused_flags = (Flag(f"--xla_dump_max_hlo_modules={1000 + n}") for n in range(copies))
        settings = context.run.plan(Setting.of(capture, flag) for flag in unused_flags)
        compile_all(context, settings)
        return settings

    raced = with_machinery(path, "planted", step)
    return Counter(outcome.verdict.value for outcome in raced), statistics.median(o.speedup for o in raced)


def main() -> None:
    parts = sys.argv[1:] or ["quiet", "busy", "planted"]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"program{n}.py") for n in range(len(SIZES))]
        for path, (steps, size) in zip(paths, SIZES, strict=True):
            path.write_text(PROGRAM.format(steps=steps, size=size))
        for machine in (part for part in parts if part != "planted"):
            neighbour = subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) if machine == "busy" else None
            try:
                for path in paths:
                    verdicts, ms, warned = against_itself(path, COPIES)
                    print(f"{machine}, {ms:.3g} ms: {dict(verdicts)}; runs warned of noise: {warned};", end=" ")
                    print(f"in one process: {dict(sharing_a_process(path, SHARING))};", end=" ")
                    print(f"in turn, {in_turn(path, COPIES)} of {COPIES} differ by 5%", flush=True)
            finally:
                if neighbour:
                    neighbour.kill()
        for path in paths if "planted" in parts else ():
            verdicts, speedup = planted(path, PLANTED)
            print(f"planted in {path.stem}: {dict(verdicts)}; median speed-up {speedup:.2f}", flush=True)


if __name__ == "__main__":
    main()

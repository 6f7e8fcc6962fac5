"""The GPU platform's machinery against real XLA, with the CPU standing in for the card."""

import json
import os
import re
from pathlib import Path

import pytest
from support import EXAMPLES, document, not_replayed, run, verdicts, workload

from hloprobe.platforms.stand_in import SWITCH
from hloprobe.run.folder import RunFolder

pytestmark = pytest.mark.slow

CACHE = "--xla_gpu_per_fusion_autotune_cache_dir="
# Each worker imports this workload, and holds a share of a pretended card for as long as it lives.
CROWDED = """
import fcntl
held = open(os.environ["CARD"], "a")

def claim(x):
    if os.environ.get("TOO_LARGE"):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("refused", file=held, flush=True)
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 9 bytes.")
    return x

def fn(x):
    return jnp.sin(jax.pure_callback(claim, jax.ShapeDtypeStruct(x.shape, x.dtype), x)) * 2
"""


def card(mode="Default"):
    """The variables for a machine whose nvidia-smi reports one empty card."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin/nvidia-smi").write_text(f"#!/bin/sh\necho '0, GPU-a, 80000, {mode}'\n")
    Path("bin/nvidia-smi").chmod(0o755)
    path = f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}"
    return {SWITCH: "1", "PATH": path, "CARD": str(Path("card").resolve())}


@pytest.mark.jax
@pytest.mark.timed
def test_a_win_is_timed_in_one_process_by_the_trace():
    found = document(
        "sweep", EXAMPLES / "trig_broadcast.py", "--disable=fusion", "--min-effect=1", "-o", "run", env=card()
    )
    [setting], rounds = found["settings"], RunFolder(Path("run")).rounds
    assert (found["clock"], setting["clock"], setting["verdict"]) == ("device", "device", "faster")
    assert found["baseline"]["device_ms"] / setting["device_ms"] == pytest.approx(setting["speedup"])
    assert all(round_.shared_process and all(s.device_seconds[0] > 0 for s in round_.samples) for round_ in rounds)
    assert found["culprits"][0]["source"][0].endswith("trig_broadcast.py:13")


def test_a_call_that_donates_is_timed_too_and_the_autotuning_cache_stays_in_the_run():
    name = workload("fn = jax.jit(lambda x: jnp.sin(x) + 1, donate_argnums=0)", "jnp.ones(9999),")
    options = "--disable=fusion", "--flag=--xla_gpu_autotune_level=0", "--min-effect=1000", "-o", "run"
    done = run("sweep", name, *options, "--json", "--verbose", env=card())
    assert set(verdicts(json.loads(done.stdout)).values()) == {"same"}
    caches = {name: Path(cache) for name, cache in re.findall(rf"a worker for (\S+): .*{CACHE}(\S+)", done.stderr)}
    assert caches["baseline"] == caches["fusion"] != caches["--xla_gpu_autotune_level=0"]
    assert set(caches.values()) == set(Path("run/autotune").resolve().iterdir())


def test_the_users_own_autotuning_cache_is_used():
    env = card() | {"XLA_FLAGS": f"{CACHE}mine"}
    done = run("sweep", workload("fn = jnp.sin"), "--disable=cse", "--verbose", "-o", "run", env=env)
    assert set(re.findall(rf"{CACHE}(\S+)", done.stderr)) == {"mine"}


@pytest.mark.parametrize(("mode", "is_refused"), [("Default", True), ("Exclusive_Process", False)])
def test_a_card_with_room_for_one_process_takes_turns_and_blames_no_setting(mode, is_refused):
    found = document(
        "sweep",
        workload(CROWDED),
        *not_replayed(),
        "--disable=fusion",
        "--env=COPY=1",
        "--min-effect=1000",
        env=card(mode),
    )
    assert verdicts(found) == {"fusion": "same", "COPY=1": "same"}
    assert ("refused" in Path("card").read_text()) == is_refused


def test_a_setting_that_never_fits_is_left_out_and_not_failed():
    found = document("sweep", workload(CROWDED), *not_replayed(), "--env=TOO_LARGE=1", env=card())
    assert [setting["status"] for setting in found["settings"]] == ["not-run"]
    assert "`TOO_LARGE=1` found no room on the device" in " ".join(found["warnings"])

"""`numerics`, and what sweeps take from it, on real XLA."""

import os
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from support import EXAMPLES, WORKLOADS, document, error, execute, line_of, require, run, verdicts, workload

# The pinned version miscompiles shift.py, and drops magic_round's rounding.
IS_PINNED = metadata.version("jax") == "0.10.2"
RANDOM = "np.random.default_rng(0).uniform(0.5, 1, (8, 16)).astype('f4'),"


def copied(path):
    return Path(shutil.copy(path, ".")).name


def at(name, text):
    return f"{name}:{line_of(name, text)}"


@pytest.mark.jax
def test_a_miscompile_gets_its_line_passes_and_reproducer():
    name = copied(WORKLOADS / "shift.py")
    found = document("numerics", name, "-o", "run")
    check = "import jax, shift; fn, args = shift.workload(); print(jax.jit(fn)(*args).ravel())"
    if "[0 0 3 6]" in execute([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout:
        assert (found["verdict"], IS_PINNED) == ("agrees", False)
        return
    assert (found["verdict"], found["also_possible"], found["source"][0]) == ("miscompiled", None, at(name, "v.at"))
    assert {"algsimp", "fusion"} <= set(found["passes"])
    assert "barrier" in found["remedies"][0]["how"]
    assert "shift" not in "".join(
        Path(p).read_text("latin-1") for p in document("repro", "run", "-o", "repro")["files"]
    )
    printed = execute([sys.executable, "repro/repro.py"], capture_output=True, text=True, check=True).stdout
    assert ["default options: as expected" in printed, "without fusion: as expected" in printed] == [False, True]


@pytest.mark.slow
def test_a_sweep_says_that_its_baseline_is_wrong():
    found = document("sweep", copied(WORKLOADS / "shift.py"), "--disable", "fusion", "--min-effect", "100")
    assert found["summary"].startswith("The baseline is wrong. XLA miscompiled")
    assert "and the baseline does not" in found["settings"][0]["message"]


@pytest.mark.slow
def test_a_fault_is_found_inside_a_loop_among_other_ops():
    body = """
    def fn(v, w):
        def step(_, state):
            v = state[0] * 3
            return state[0] + 1, v.at[1:].set(v[:-1]).reshape(1, 4, 1)
        return jnp.tanh(w @ w.T), jax.lax.fori_loop(0, 3, step, (v, v[None]))[1]
    """
    found = document("numerics", workload(body, f"np.arange(4, dtype='i4').reshape(4, 1), {RANDOM}"))
    assert (found["verdict"], found["source"][0]) == ("miscompiled", at("model.py", "v.at"))
    assert found["outputs"][0]["name"] == "result[1]"


@pytest.mark.jax
def test_a_cancellation_is_rounding_and_no_pass_is_at_fault():
    name = copied(WORKLOADS / "cancellation.py")
    found = document("numerics", name)
    assert (found["source"], found["passes"]) == ([at(name, "var =")], [])
    assert found["verdict"] == ("rounding" if IS_PINNED or found["outputs"][0]["differs"] else "agrees")


@pytest.mark.slow
def test_a_sweep_judges_sensitive_outputs_by_how_far_the_baselines_move():
    name = copied(WORKLOADS / "cancellation.py")
    found = document("sweep", name, "--explain-outputs", "--disable", "fusion", "--min-effect", "100")
    assert (found["verdict"], found["source"], found["output_changes"]) == ("rounding", [at(name, "var =")], [])
    assert verdicts(found)["fusion"] != "differs"
    assert "one unit in the last place" in found["settings"][0]["message"]


@pytest.mark.jax
def test_a_rounding_that_is_removed_is_a_rewrite():
    found = document("numerics", copied(EXAMPLES / "magic_round.py"))
    assert found["verdict"] == ("rewritten" if IS_PINNED or found["outputs"][0]["differs"] else "agrees")
    if found["verdict"] == "rewritten":
        assert (found["source"], "algsimp" in found["passes"]) == (["magic_round.py:10"], True)


@pytest.mark.jax
def test_the_nan_that_reaches_an_output_is_blamed_in_its_pass():
    body = """
    def loss(x):
        safe = jnp.where(jax.lax.stop_gradient(jnp.log(x - 0.75)) > -9, x, 1.0)
        masked = jax.nn.softmax(jnp.where(x > 0.55, safe, -jnp.inf))
        length = jnp.sqrt(jnp.sum((x - x) ** 2))
        return (masked * x).sum() + length
    fn = jax.grad(loss)
    """
    found = document("numerics", workload(body, RANDOM))
    assert (found["verdict"], found["side"], found["source"]) == ("not-finite", "both", [at("model.py", "sqrt")])
    assert [op["backward"] for op in found["ops"]] == [False, True]


@pytest.mark.slow
def test_a_baseline_that_is_all_nan_is_a_headline():
    name = copied(WORKLOADS / "all_nan.py")
    assert "is all NaN" in document("sweep", name, "--disable", "cse")["summary"]
    found = document("sweep", name, "--disable", "cse", "--explain-outputs")
    assert (found["verdict"], found["source"]) == ("not-finite", [at(name, "jnp.log")])


@pytest.mark.slow
def test_a_script_is_examined_at_its_first_call_to_go_wrong():
    Path("train.py").write_text(
        "import jax, jax.numpy as jnp\n"
        "step = jax.jit(lambda state: {'left': state['left'] - 1, 'loss': jnp.log(state['left'] + 0.5)})\n"
        "state = {'left': jnp.float32(4), 'loss': jnp.float32(0)}\n"
        "for _ in range(9):\n    state = step(state)\n"
    )
    found = document("numerics", "--", "python", "train.py")
    assert (found["verdict"], found["outputs"][0]["name"]) == ("not-finite", "result['loss']")
    assert "call 6 of" in found["warnings"][0]


@pytest.mark.slow
def test_a_failing_test_is_analysed_without_xlas_log():
    shutil.copy(WORKLOADS / "failing.py", "test_it.py")
    Path("shims").mkdir()
    Path("shims/pytest").write_text('#!/bin/sh\nexec pyenv exec pytest "$@"\n')
    Path("shims/pytest").chmod(0o755)
    shimmed = {"PATH": f"{Path('shims').resolve()}{os.pathsep}{os.environ['PATH']}"}
    done = run("numerics", "--", "pytest", "-p", "no:cacheprovider", "test_it.py", env=shimmed)
    assert all(text in done.stdout for text in ("differ by rounding", at("test_it.py", "var ="), "The command failed"))
    assert "hlo_pass_pipeline" not in done.stdout + done.stderr


@pytest.mark.jax
def test_taps_save_a_line_a_scope_and_a_step():
    body = """
    def fn(x):
        with jax.named_scope("first"):
            hidden = jax.nn.relu(x * 2)
        def step(total, row):
            total = total + row
            return total, None
        return jax.lax.scan(step, jnp.zeros(16), hidden)[0], jnp.sort(x, axis=1), x.astype(jnp.bfloat16) ** 2
    """
    name, x = workload(body, RANDOM), np.random.default_rng(0).uniform(0.5, 1, (8, 16)).astype("f4")
    line = at(name, "total + row")
    found = document("numerics", name, "--tap", "first", "--tap", line, "--step", "2", "--save", "v.npz", "-o", "run")
    assert (found["verdict"], found["source"], found["tap_changed_outputs"]) == ("agrees", [], False)
    first, looped = found["taps"]
    assert (looped["place"], looped["shape"], looped["step"], looped["steps"]) == (line, [16], 2, 8)
    with np.load("v.npz") as saved:
        for tap, expected in ((first, 2 * x), (looped, 2 * x[:3].sum(0))):
            for key in (tap["name"], tap["reference"]):
                np.testing.assert_allclose(saved[key], expected, rtol=1e-6)
    [last] = document("numerics", "run", "--tap", line)["taps"]
    np.testing.assert_allclose(np.load("run/taps.npz")[last["name"]], 2 * x.sum(0), rtol=1e-6)
    assert "--tap model.py:1 is no line" in error("numerics", "run", "--tap", "model.py:1")


@pytest.mark.slow
def test_taps_past_the_limit_are_refused():
    name = workload("def fn(x):\n    wide = jnp.sin(x[:, None] * x)\n    return wide.max()", "np.ones(20000, 'f4'),")
    assert "beyond the limit" in error("numerics", name, "--tap", "model.py:7")


@pytest.mark.slow
def test_an_hlo_file():
    Path("m.hlo").write_text(
        "HloModule m\nENTRY e {\n a = f32[4] parameter(0)\n b = f32[4] negate(a)\n c = f32[4] sqrt(b)\n"
        " ROOT d = (f32[4], f32[4]) tuple(b, c)\n}"
    )
    found = document("numerics", "m.hlo")
    assert (found["verdict"], found["source"]) == ("not-finite", ["m.hlo:5"])


@pytest.mark.slow
def test_tensorflow_with_a_variable_and_a_tap():
    require("tensorflow")
    Path("model.py").write_text(
        "import numpy as np, tensorflow as tf\n"
        "def workload():\n"
        "    total = tf.Variable(1.0)\n"
        "    def fn(x):\n"
        "        scaled = x * total.assign_add(1.0)\n"
        "        return tf.math.log(scaled - 3)\n"
        "    return tf.function(fn, jit_compile=True), (np.arange(4, dtype='f4'),)\n"
    )
    found = document("numerics", "model.py", "--tap", "model.py:5", "--save", "v.npz")
    assert (found["verdict"], found["source"]) == ("not-finite", ["model.py:6"])
    assert np.load("v.npz")[found["taps"][-1]["name"]].tolist() == [0, 2, 4, 6]


@pytest.mark.jax
def test_the_nan_of_a_row_that_is_all_masked_is_not_taken_for_the_mask():
    body = """
    def fn(x):
        return jax.nn.softmax(jnp.where(jnp.tri(8, 16, -1, bool)[::-1], x, -jnp.inf))
    """
    assert "makes NaN in 16 of 128 elements, from -inf and -inf" in run("numerics", workload(body, RANDOM)).stdout


def test_a_cancellation_that_ruins_a_tiny_result_is_named():
    body = "def fn(x):\n    y = x + 20\n    variance = (y * y).mean(1) - y.mean(1) ** 2\n    return variance * 1e-3"
    name = workload(body, "np.random.default_rng(0).normal(0, 0.01, (256, 32)).astype('f4'),")
    found = document("numerics", name)
    assert found["source"][0] == "model.py:8"
    assert "magnifies the rounding" in found["summary"]

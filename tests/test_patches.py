"""Patches keep a file as it was saved, and put options where JAX will read them."""

import ast
import io
import tokenize
from pathlib import Path

import pytest
from scripted import context
from support import execute

from hloprobe.analysis.repair import options, texts
from hloprobe.interventions import Recipe

TEXT = '# Größe\nimport jax\n\n\ndef f(x):\n    y = "é" and x\n    return y\n'
OPTIONS = 'compiler_options={"xla_disable_hlo_passes": "cse"}'


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.rstrip("\n").encode(),
        lambda text: text.replace("# Größe", "# coding: latin-1").encode("latin-1"),
    ],
)
def test_a_patch_applies_to_the_file_as_it_was_saved(saved):
    Path("m.py").write_bytes(raw := saved(TEXT))
    read = io.TextIOWrapper(io.BytesIO(raw), tokenize.detect_encoding(io.BytesIO(raw).readline)[0]).read()
    sources = {"m.py": read.rstrip("\n") + "\n"}
    value = ast.parse(TEXT).body[1].body[0].value.values[1]
    inserts = [*texts.around("m.py", value, "held(", ")"), texts.Insert("m.py", 7, 0, "    y = held(y)\n")]
    Path("p").write_bytes(texts.unified_diff(texts.with_inserts(inserts, sources), sources, "", {"m.py": raw}))
    execute(["git", "apply", "p"], check=True)
    assert Path("m.py").read_bytes() == saved(TEXT.replace("and x\n", "and held(x)\n    y = held(y)\n"))


def spelled(text, recipe=None, **capture):
    run = context({}, "fix").run
    run.header.source["name"] = "workload"
    run.add_capture(0, run.manifest(0) | capture)
    run.sources = {"model.py": text}
    found = options.spellings(run, recipe or Recipe(disabled=("cse",)))
    return [texts.with_inserts(inserts, run.sources)["model.py"] for inserts in found]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("@jax.jit\ndef fn(x): ...", f"@functools.partial(jax.jit, {OPTIONS})\ndef"),
        ("@jax.jit(donate_argnums=0,)\ndef fn(x): ...", f"@jax.jit(donate_argnums=0, {OPTIONS},)"),
        ("@partial(jit, static_argnums=1)\ndef fn(x, n): ...", f"@partial(jit, static_argnums=1, {OPTIONS})"),
        ("step = jax.jit(jax.grad(fn))\nother = jax.jit(init)", f"(fn), {OPTIONS})\nother = jax.jit(init)"),
        ("both = jax.vmap(fn)\nstep = jax.jit(both)", f"jax.jit(both, {OPTIONS})"),
        ("step = jax.jit(fn, compiler_options=mine)", '={**mine, "xla_disable_hlo_passes": "cse"})'),
    ],
)
def test_options_go_on_the_jit_of_the_measured_function(before, after):
    text = spelled(f"import jax\n{before}\n", is_jitted=True)[0]
    assert after in text
    assert ("import functools" in text) == ("functools." in after)
    ast.parse(text)


def test_a_plain_function_is_jitted_where_the_workload_returns_it():
    text = "import jax.numpy as jnp\ndef workload():\n    def fn(x):\n        return x, x\n    return fn, (1,)\n"
    expected = "import jax\n" + text.replace("return fn,", f"return jax.jit(fn, {OPTIONS}),")
    assert spelled(text, is_jitted=False)[0] == expected


def test_what_no_option_can_say_is_set_for_the_process_after_the_files_own_flags():
    recipe = Recipe(flags=("--xla_backend_extra_options=a=1",))
    [text] = spelled('import os\nos.environ["XLA_FLAGS"] = "--mine"\nimport jax\nstep = jax.jit(fn)\n', recipe)
    added = 'os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_extra_options=a=1"'
    assert text.splitlines()[1:4] == ['os.environ["XLA_FLAGS"] = "--mine"', added, "import jax"]

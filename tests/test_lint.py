from pathlib import Path

import pytest
from support import DUMPS, EXAMPLES, document, error, line_of, require, run, workload


def rules(*arguments, **options):
    found = document("lint", *arguments, **options)["findings"]
    return {finding["rule"]: Path(finding["source"][0]).name for finding in reversed(found)}


@pytest.mark.jax
@pytest.mark.parametrize(
    ("name", "rule", "line"),
    [
        ("trig_broadcast", "recomputed", 13),
        ("trig_fanout", "duplicated", 11),
        ("hash_gather", "recomputed", 12),
        ("encoder", "recomputed", 30),
        ("row_swap", "loop-copy", 12),
        ("conv_scale", "unfolded-constant", 14),
    ],
)
def test_the_wasted_line_is_flagged(name, rule, line):
    assert rules(EXAMPLES / f"{name}.py")[rule] == f"{name}.py:{line}"


@pytest.mark.slow
def test_a_large_temporary_and_slow_folding_are_flagged():
    assert rules(EXAMPLES / "hamming.py") == {"large-temporary": "hamming.py:12"}
    assert rules(EXAMPLES / "folded_sort.py") == {"slow-constant-folding": "folded_sort.py:13"}


@pytest.mark.jax
def test_a_well_fused_program_has_no_findings():
    assert rules(EXAMPLES / "stencil.py") == {}


@pytest.mark.jax
def test_binding_the_weight_removes_the_transpose_that_lint_found():
    [finding] = [f for f in document("lint", EXAMPLES / "conv_scale.py")["findings"] if f["rule"] == "unbound-weight"]
    assert finding["test"] == "--bind kernel"
    [setting] = document("sweep", EXAMPLES / "conv_scale.py", "--bind", "kernel", "--min-effect", "100")["settings"]
    assert ("removed", finding["kernels"]) in [(change["kind"], change["before"]) for change in setting["changes"]]
    assert "image, kernel, bias" in error("sweep", EXAMPLES / "conv_scale.py", "--bind", "weights")


@pytest.mark.jax
def test_an_unsupported_op_is_named_with_its_line_and_the_split():
    path = EXAMPLES / "spectrogram.py"
    found = document("lint", path, "--allow", EXAMPLES / "supported_ops.txt", status=1)
    [finding] = [finding for finding in found["findings"] if finding["message"].startswith("`fft`")]
    assert finding["source"][0].endswith(f":{line_of(path, 'rfft')}")
    assert finding["rule"] == "unsupported-op"
    assert "Split after" in finding["message"]
    [module] = document("show", path, "--ops")["modules"]
    assert any("gelu" in own["what"] and "tanh" in own["ops"] for own in module["expansions"])
    Path("all.txt").write_text("\n".join(use["op"] for use in module["ops"]))
    assert "unsupported-op" not in rules(path, "--allow", "all.txt")


def test_types_and_the_stage_are_checked():
    Path("m.hlo").write_text("ENTRY e { a = f64[2] parameter(0)\n b = f64[2] add(a, a) }")
    Path("ops").write_text("add f32")
    assert "on f64" in document("lint", "m.hlo", "--allow", "ops", status=1)["findings"][0]["message"]
    first, final = (
        run("lint", DUMPS / "every-pass", "--allow", "ops", "--stage", stage, status=1).stdout
        for stage in ("before", "final")
    )
    assert first != final


@pytest.mark.jax
def test_why_quotes_the_compilers_reason():
    name = workload("def fn(x):\n    shared = jnp.exp(x)\n    return shared + 1, shared * 2")
    [story] = document("why", name, "model.py:7")["modules"]
    assert {"place": "model.py:8", "role": "consumer", "fused": False} in story["neighbours"]
    assert "too expensive" in story["reasons"][0]["reason"]
    assert "model.py:7" in error("why", name, "model.py:1")


def test_why_quotes_priority_fusion_from_a_dump():
    assert "XLA estimates" in run("why", DUMPS / "every-pass", "workloads.py:6").stdout


@pytest.mark.slow
def test_threads_show_which_kernels_are_library_calls():
    name = workload("fn = lambda x: jnp.sin(x @ x)", "np.ones((512, 512), np.float32),")
    text = run("sweep", name, "--threads", "1", "--min-effect", "100").stdout
    assert all(word in text for word in ("threads 1", "library call", "generated", "scales"))


@pytest.mark.slow
def test_findings_do_not_depend_on_the_name_of_a_dumped_file():
    run("profile", EXAMPLES / "conv_scale.py", "-o", "run")
    [optimized] = Path("run/settings/baseline/hlo").glob("*/*after_optimizations.txt")
    for name in ("cpu_model.hlo", "model.hlo"):
        Path(name).write_bytes(optimized.read_bytes())
    assert rules("model.hlo") == rules("cpu_model.hlo") != {}


@pytest.mark.slow
def test_a_tensorflow_program_gets_tensorflows_remedies():
    require("tensorflow")
    [remedy] = {finding["remedy"] for finding in document("lint", EXAMPLES / "tf_key_schedule.py")["findings"]}
    assert "barrier" in remedy
    assert "jax" not in remedy

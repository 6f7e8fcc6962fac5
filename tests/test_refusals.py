"""Bad workloads and options get a clear error."""

from pathlib import Path

import pytest
from support import EXAMPLES, error

pytestmark = pytest.mark.slow

TRIG = EXAMPLES / "trig_broadcast.py"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("constant-folding", ["constant_folding"]),
        ("fusion_merger", ["GPU pass", "priority-fusion", "--disable fusion"]),
    ],
)
def test_an_unknown_pass_is_refused_and_leaves_no_run(name, expected):
    said = error("sweep", TRIG, "--disable", name, "-o", "run")
    assert all(text in said for text in expected)
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, "does not exist"),
        ("x = 1", "no function `workload`"),
        ("def workload(:", "SyntaxError"),
        ("def workload():\n    raise KeyError('mine')", "KeyError: 'mine'"),
        ("def workload():\n    return 3", "returned int"),
        ("def workload():\n    return abs, 3", "not a tuple"),
        ("def workload():\n    return (lambda x: x.nothing), (1.0,)", "nothing"),
    ],
)
def test_a_bad_workload_gets_its_own_error_and_an_example(text, expected):
    if text:
        Path("model.py").write_text(text)
    said = error("sweep", "model.py")
    assert expected in said
    assert "return fn, (" in said
    assert "worker" not in said


def test_a_baseline_that_cannot_run_exits_3():
    assert "xla_no_such_flag" in error("sweep", TRIG, status=3, env={"XLA_FLAGS": "--xla_no_such_flag"})


@pytest.mark.parametrize(
    "option",
    [
        "--budget=0",
        "--timeout=nan",
        "--tolerance=-1",
        "--threads=9999",
        "--env=X",
        "--flag=a b",
        "--disable=,",
        "--objective=size",
    ],
)
def test_a_bad_option_is_named(option):
    assert option.partition("=")[0] in error("sweep", TRIG, option)

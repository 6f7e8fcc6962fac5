"""A run is data: what only it names is never run."""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import document, error, execute, in_namespace, run, workload

from hloprobe.run.xla_flags import is_harmless, without_paths

ONE_SETTING = ("--disable", "fusion", "--min-effect", "100")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    touch = f"open({str(folder / 'imported')!r}, 'w').close()"
    workload("def fn(x):\n    return jnp.sin(x) * 2", before=touch, name=folder / "model.py")
    document("sweep", "model.py", *ONE_SETTING, "-o", "run", cwd=folder)
    return folder


@pytest.fixture
def received(recorded, monkeypatch, tmp_path):
    """A copy of the run, in the hands of a user who has recorded nothing."""
    (recorded / "imported").unlink(missing_ok=True)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Path(shutil.copytree(recorded / "run", "run"))


@contextmanager
def edited(path):
    value = json.loads(Path(path).read_text())
    yield value
    Path(path).write_text(json.dumps(value))


def marking_interpreter():
    Path("python").write_text(f'#!/bin/sh\ntouch {Path("marker").absolute()}\nexec {sys.executable} "$@"\n')
    Path("python").chmod(0o755)
    return str(Path("python").absolute())


@pytest.mark.slow
def test_a_moved_run_goes_on_with_our_interpreter_and_without_its_workload(received, recorded):
    with edited("run/run.json") as header:
        header["pythons"], header["machine"]["host"] = [marking_interpreter()], "elsewhere"
    shutil.copytree("run", "again")
    assert document("sweep", "run", "--resume")["baseline"]["ms"]
    document("fix", "again", "--cut", "model.py:7", "--budget", "5")
    assert not Path("marker").exists() and not (recorded / "imported").exists()


@pytest.mark.slow
def test_versions_that_do_not_fit_stop_until_the_run_is_trusted(received):
    with edited("run/run.json") as header, edited("run/captures/0/capture.json") as capture:
        header["pythons"], capture["environment"]["versions"]["jax"] = [marking_interpreter()], "0.1"
    said = error("sweep", "run", "--resume", "-o", "copy")
    assert "jax 0.1" in said and said.strip().endswith("hloprobe trust run")
    assert not Path("marker").exists() and not Path("copy").exists()
    run("trust", "run")
    run("sweep", "run", "--resume")
    assert Path("marker").exists()


def with_a_variable(header, capture):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"open({str(Path('marker').absolute())!r}, 'w')")
    capture["env"]["PYTHONPATH"] = str(Path("site").absolute())


def with_a_flag(header, capture):
    header["xla_flags"] = f"--xla_dump_to={Path('marker').absolute()}"


def with_an_option(header, capture):
    capture["units"][0]["options"]["overrides"]["xla_dump_to"] = "marker"


def with_a_setting(header, capture):
    header["settings"].append({"name": "x", "interventions": [{"kind": "variable", "variable": "A", "value": "b"}]})


def with_live_code(header, capture):
    Path("other.py").write_text(f"open({str(Path('marker').absolute())!r}, 'w')")
    capture["live"], capture["source"]["path"] = "it has a callback", str(Path("other.py").absolute())


@pytest.mark.slow
@pytest.mark.parametrize("is_ours", [False, True], ids=["theirs", "ours, sent back"])
@pytest.mark.parametrize("change", [with_a_variable, with_a_flag, with_an_option, with_a_setting, with_live_code])
def test_no_command_uses_what_only_the_run_names(received, change, is_ours):
    if is_ours:
        run("trust", "run")
    with edited("run/run.json") as header, edited("run/captures/0/capture.json") as capture:
        change(header, capture)
    before = Path("run/run.json").read_bytes()
    for command in (["sweep", "--resume"], ["fix"], ["numerics"]) if not is_ours else (["fix"],):
        assert "hloprobe trust run" in error(command[0], "run", *command[1:])
    assert not Path("marker").exists() and Path("run/run.json").read_bytes() == before


@pytest.mark.slow
def test_check_and_repro_use_nothing_of_theirs(received, swept):
    with edited("run/run.json") as header, edited("run/captures/0/capture.json") as capture:
        with_a_variable(header, capture)
    name = workload("def fn(x):\n    return jnp.sin(x) * 2")
    assert "PYTHONPATH" in error("check", name, "--against", "run", "--max-slowdown", "100")
    shutil.copytree(swept[0], "slow")
    with edited("slow/run.json") as header, edited("slow/settings/baseline/result.json") as result:
        header["pythons"] = [marking_interpreter()]
        result["xla_flags"] += " --xla_gpu_cuda_data_dir=/home/someone/cuda --xla_cpu_enable_fast_math=false"
    run("repro", "slow", "-o", "repro")
    written = "".join(path.read_text() for path in Path("repro").iterdir())
    assert ("someone" in written, "fast_math=false" in written, Path("marker").exists()) == (False, True, False)


@pytest.mark.slow
def test_paths_cannot_lead_outside_a_run(received, tmp_path):
    os.symlink(tmp_path / "outside", "run/settings/link")
    assert "may lead outside" in error("show", "run")
    os.unlink("run/settings/link")
    with edited("run/captures/0/capture.json") as capture:
        capture["units"][0]["id"] = "../../../outside"
    assert "capture.json is damaged" in error("sweep", "run", "--resume")


@pytest.mark.slow
def test_a_read_only_run_goes_on_in_a_copy(received):
    execute(["chmod", "-R", "a-w", "run"], check=True)
    mounted = [*in_namespace("m"), "sh", "-c", 'mount --bind -o ro run run && exec "$@"', "sh"]
    assert "-o NEW_FOLDER" in error("sweep", "run", "--resume", prefix=mounted)
    assert document("sweep", "run", "--resume", "-o", "copy", prefix=mounted)["baseline"]["ms"]
    assert Path("copy/rounds").stat().st_mode & 0o200


@pytest.mark.parametrize(
    ("word", "harmless"),
    [
        ("--xla_cpu_enable_fast_math=true", True),
        ("--xla_gpu_enable_command_buffer=", True),
        ('--xla_disable_hlo_passes="a b,c:2"', True),
        ("--xla_dump_to=1", False),
        ("--xla_gpu_kernel_cache_file=true", False),
        ("--xla_new_thing=../x", False),
        ("--xla_a=1 --xla_dump_to=x", False),
        ("flags.txt", False),
    ],
)
def test_a_flag_is_harmless_only_if_it_cannot_name_a_file(word, harmless):
    assert is_harmless(word) == harmless


def test_paths_are_taken_out_of_flags():
    assert without_paths('--xla_a=1 --xla_b="/my home/x" --xla_dump_hlo_as_text --xla_c_dir=cuda') == "--xla_a=1"

"""`show`, `passes` and `diff` on dumps and profiles."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import pytest
from support import DUMPS, EXAMPLES, corpus, document, error, execute, run

from hloprobe.dump.events import Event
from hloprobe.dump.folder import scan
from hloprobe.dump.profile import all_kernel_times, kernel_times, read_events
from hloprobe.hlo.parser import parse


def test_a_duplicated_producer_is_named_with_both_estimates_and_is_no_culprit():
    found = document("diff", DUMPS / "merger-off", DUMPS / "merger-on")
    [change] = [change for change in found["changes"] if change["module"] == "jit_bitmerge"]
    assert (change["kind"], change["duplicated"]) == ("duplicated", ["loop_xor_fusion.1"])
    assert sorted(change["after"]) == ["input_reduce_fusion", "loop_xor_fusion"]
    assert [round(change[f"{side}_xla_estimate"]["value"]) for side in ("before", "after")] == [85, 40]
    assert (change["before_ms"], found["culprits"]) == (None, [])
    assert "XLA's estimate: 85.1 µs → 40.0 µs" in run("diff", DUMPS / "merger-off", DUMPS / "merger-on").stdout


def test_two_stages_of_one_dump_can_be_diffed():
    stages = "--stage", "fusion", "--stage", "fusion_merger"
    found = document("diff", DUMPS / "merger-on", "--module", "bitmerge", *stages)
    assert "duplicated" in {change["kind"] for change in found["changes"]}


def test_show_has_one_entry_a_module_at_the_stage_asked_for():
    assert [(m["name"], m["fusions"]) for m in document("show", DUMPS / "merger-on")["modules"]] == [
        ("jit_bitops", 2),
        ("jit_bitmerge", 2),
    ]
    assert {m["fusions"] for m in document("show", DUMPS / "merger-on", "--stage", "before")["modules"]} == {0}
    assert "priority-fusion" in error("show", DUMPS / "every-pass", "--stage", "priority_fusion")


def test_show_prints_one_kernel_or_the_nearest_names():
    assert "ROOT %reduce" in run("show", DUMPS / "tpu", "--kernel", "fusion").stdout
    assert "shift-left_xor_fusion" in error("show", DUMPS / "tpu", "--kernel", "shift_xor_fusion")


def test_the_timeline_says_what_each_pass_did():
    found = document("passes", DUMPS / "every-pass", "--follow", "xor.12.0")
    assert {"name": "priority-fusion", "changed": True, "runs": 1, "seconds": None} in found["passes"]
    assert next(step["fusions_added"] for step in found["timeline"] if step["name"] == "priority-fusion") == 4
    assert [(e["pass"], e["what"].partition(":")[0]) for e in found["followed"]][1] == ("priority-fusion", "absorbed")


def test_a_truncated_module_does_not_stop_the_others():
    shutil.copytree(DUMPS / "merger-on", "dump")
    broken = next(Path("dump").glob("*bitops*after_optimizations.txt"))
    broken.write_text(broken.read_text()[:3000])
    found = document("show", "dump")
    assert [module["name"] for module in found["modules"]] == ["jit_bitmerge"]
    assert broken.name in found["errors"][0]
    assert "truncated" in error("show", broken)


def test_every_style_of_file_name_is_understood():
    names = [
        "1699999999.module_0003.cluster_0__Xla_.12.before_optimizations.txt",
        "1699999999.module_0003.cluster_0__Xla_.12.0007.HLO_passes_after_layout.after_cse.before_dce.txt",
        "1699999999.module_0003.cluster_0__Xla_.12.sm_8.0_gpu_after_optimizations.txt.gz",
        "1699999999.module_0003.cluster_0__Xla_.12.sm_8.0_gpu_after_optimizations-buffer-assignment.txt",
        "module_0000.after_optimizations.txt",
    ]
    for name in names:
        Path(name).touch()
    assert [(m.name, [s.name for s in m.stages]) for m in scan(Path())] == [
        ("module_0000", ["after_optimizations"]),
        ("cluster_0__Xla_.12", ["before_optimizations", "cse", "after_optimizations"]),
    ]


def test_reading_imports_no_framework_and_no_heavy_library():
    code = (
        "import sys, contextlib, hloprobe; from hloprobe.cli.main import main\n"
        f"sys.argv[1:] = ['diff', {str(DUMPS / 'merger-on')!r}, {str(DUMPS / 'merger-off')!r}]\n"
        "with contextlib.suppress(SystemExit): main()\n"
        f"hloprobe.read_dump({str(DUMPS / 'tpu')!r}); hloprobe.load\n"
        "print({'jax', 'tensorflow', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert execute([sys.executable, "-c", code], capture_output=True, text=True).stdout.endswith("set()\n")


def test_a_small_loop_whose_steps_are_traced_takes_their_time():
    [module] = parse("""
        body { p = f32[9] parameter(0)\n ROOT step = f32[9] sine(p) }
        again { q = f32[9] parameter(0)\n ROOT more = pred[] constant(true) }
        small { r = f32[9] parameter(0)\n ROOT loop = f32[9] while(r), condition=again, body=body }
        ENTRY e { x = f32[9] parameter(0)
          ROOT call = f32[9] call(x), to_apply=small, frontend_attributes={xla_cpu_small_call="true"} }""")
    spans = [("call", 0, 10), ("loop", 0, 10), ("step", 0, 10), ("step", 10, 20), ("step", 20, 30)]
    events = [Event(module.name, "0", op, "cpu:0", at + start, at + end) for at in (0, 50) for op, start, end in spans]
    [times] = kernel_times(events, module)
    assert (times.kernels, times.calls, times.unmatched) == ({"call": 30}, 2, 0)


def test_showing_a_dump_does_not_load_what_reads_a_run():
    shown = execute([sys.executable, "-X", "importtime", "-m", "hloprobe", "show", DUMPS / "tpu"], capture_output=True)
    assert b"hloprobe.hlo.parser" in shown.stderr and b"hloprobe.run.records" not in shown.stderr


@pytest.mark.parametrize("trace", corpus("traces/*.xplane.pb"))
def test_gpu_traces_join_their_modules(trace):
    [module] = document("show", trace.with_name(trace.name.replace(".xplane.pb", ".hlo")), "--profile", trace)[
        "modules"
    ]
    assert all(kernel["ms"] > 0 for kernel in module["kernels"])
    assert {m["calls"] for m in document("show", trace)["modules"]} == {5}


def test_overlapping_kernels_share_the_time_and_loops_are_not_counted_twice():
    spans = [("while.1", 0, 40), ("a", 0, 30), ("b", 10, 10), ("b", 30, 10)]
    events = [{"ph": "X", "pid": 1, "name": n, "ts": t, "dur": d, "args": {"hlo_op": n}} for n, t, d in spans]
    Path("t.json.gz").write_bytes(gzip.compress(json.dumps({"traceEvents": events}).encode()))
    [times] = all_kernel_times(read_events(Path("t.json.gz")))
    assert times.kernels == pytest.approx({"a": 25e-6, "b": 15e-6})


@pytest.mark.jax
@pytest.mark.parametrize("kind", ["xplane.pb", "trace.json.gz"])
@pytest.mark.timed
def test_two_dumps_with_their_profiles_give_the_culprit(kind):
    code = (
        "import sys, runpy, jax; fn, args = runpy.run_path(sys.argv[1])['workload'](); fn = jax.jit(fn)\n"
        "fn(*args).block_until_ready()\n"
        "with jax.profiler.trace(sys.argv[2]): [fn(*args).block_until_ready() for _ in range(5)]"
    )
    for side, more in (("slow", ""), ("fast", " --xla_disable_hlo_passes=fusion")):
        command = ["env", f"XLA_FLAGS=--xla_dump_to={side}{more}", sys.executable, "-c", code]
        execute([*command, EXAMPLES / "trig_broadcast.py", f"{side}-trace"], check=True)
    slow, fast = (next(Path(f"{side}-trace").rglob(f"*.{kind}")) for side in ("slow", "fast"))
    [culprit] = document("diff", "slow", "fast", "--profile", slow, "--profile", fast)["culprits"]
    assert (culprit["cause"], culprit["source"][0].endswith("trig_broadcast.py:13")) == ("recomputed", True)
    assert "times no kernel" in error("show", DUMPS / "tpu", "--profile", slow)
    Path("cut.pb").write_bytes(slow.read_bytes()[:-9])
    assert "truncated" in error("show", "slow", "--profile", "cut.pb")


def test_a_stages_number_counts_from_one_and_the_error_says_so():
    first, only = (
        document("show", DUMPS / "every-pass", "--stage", stage) for stage in ("priority-fusion:1", "priority-fusion")
    )
    assert first == only
    assert "--stage counts from 1" in error("show", DUMPS / "every-pass", "--stage", "priority-fusion:0")

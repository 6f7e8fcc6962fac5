"""Traces and logs with the structure that each platform gives them."""

import json
from pathlib import Path

import pytest
from support import corpus, document, error

from hloprobe.dump import logs
from hloprobe.dump.events import Event, busy_seconds
from hloprobe.dump.profile import all_kernel_times, kernel_times, read_events, read_trace
from hloprobe.hlo.parser import parse

STATS = {"program_id": 1, "hlo_op": 2}


def field(number, value):
    """One protobuf field: a number, or bytes."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def xplane(name, lines):
    """`lines` has events as (name, display name, stats, start, length), in microseconds."""
    plane, key = field(2, name), 0
    plane += b"".join(field(5, field(1, n) + field(2, field(2, stat))) for stat, n in STATS.items())
    for title, events in lines.items():
        line = field(2, title)
        for text, display, stats, start, length in events:
            key += 1
            described = b"".join(field(5, field(1, STATS[stat]) + field(5, value)) for stat, value in stats.items())
            plane += field(4, field(1, key) + field(2, field(2, text) + field(4, display) + described))
            line += field(4, field(1, key) + field(2, start * 10**6) + field(3, length * 10**6))
        plane += field(3, line)
    return field(1, plane)


def chrome(plane, events):
    """`events` are (line, name, arguments, start, length)."""
    lines = list(dict.fromkeys(event[0] for event in events))
    rows = [{"name": "process_name", "pid": 1, "args": {"name": plane}}]
    rows += [{"name": "thread_name", "pid": 1, "tid": n, "args": {"name": line}} for n, line in enumerate(lines)]
    for line, name, arguments, start, length in events:
        rows.append(
            {"ph": "X", "pid": 1, "tid": lines.index(line), "name": name, "ts": start, "dur": length, "args": arguments}
        )
    Path("trace.json").write_text(json.dumps(rows))
    return Path("trace.json")


def test_a_tpus_ops_get_their_module_from_another_line_and_async_ops_are_left_out():
    ours = {"program_id": "77"}
    calls = (100, 200, 300)
    lines = {
        "XLA Modules": [("jit_warm(5)", "", {}, 0, 9), *(("jit_f(77)", "", {}, at, 50) for at in calls)],
        "XLA Ops": [
            ("%broadcast = f32[8] broadcast(%c)", "broadcast", {"program_id": "5"}, 0, 9),
            *(("%add_fusion = f32[8] fusion(%p)", "add_fusion", ours, at, 20) for at in calls),
            *(("%copy-done = f32[8] copy-done(%s)", "copy-done", ours, at + 20, 30) for at in calls),
        ],
        "Async XLA Ops": [("%copy-start = ...", "async-copy", ours | {"hlo_op": "copy-done"}, at, 50) for at in calls],
    }
    Path("t.xplane.pb").write_bytes(xplane("/device:TPU:0", lines) + xplane("/device:TPU:1", lines))
    times = {(t.module, t.device): t for t in all_kernel_times(read_events(Path("t.xplane.pb")))}
    assert set(times) == {(module, f"/device:TPU:{n}") for module in ("jit_warm", "jit_f") for n in (0, 1)}
    found = times["jit_f", "/device:TPU:1"]
    assert (found.calls, found.kernels) == (3, pytest.approx({"add_fusion": 20e-6, "copy-done": 30e-6}))
    assert read_trace(Path("t.xplane.pb")).busy_seconds == pytest.approx(159e-6)


@pytest.mark.parametrize("trace", corpus("tpu-traces/tpu_inference_2.xplane.pb"))
def test_a_real_tpu_trace_gives_its_fusions(trace):
    chips = [module for module in document("show", trace)["modules"] if module["name"] == "jit_f"]
    assert [(round(chip["ms"]), chip["calls"]) for chip in chips] == [(784, 100)] * 4
    assert sum("fusion" in kernel["name"] for kernel in chips[0]["kernels"]) == 3


def test_a_gpus_time_has_kernels_and_copies_with_overlap_counted_once():
    events = [
        ("Stream #1", "kernel", {"hlo_op": "a", "hlo_module": "m"}, 0, 10),
        ("Stream #2", "kernel", {"hlo_op": "b", "hlo_module": "m"}, 5, 10),
        ("Stream #1", "MemcpyD2D", {}, 30, 4),
        ("Stream #3", "MemcpyH2D", {}, 50, 100),
        ("XLA Modules", "m(1)", {"hlo_module": "m"}, 0, 34),
    ]
    assert read_trace(chrome("/device:GPU:0", events)).busy_seconds == pytest.approx(19e-6)


def test_a_cpu_kernel_has_ended_when_its_reader_starts():
    [module] = parse(
        "ENTRY e { p = f32[4] parameter(0)\n a = f32[4] negate(p)\n v = f32[2,2] bitcast(a)\n b = f32[2,2] sine(v) }"
    )
    events = [("t", "a", {"hlo_op": "a"}, 0, 1), ("t", "b", {"hlo_op": "b"}, 4, 96), ("t", "end: a", {}, 100, 1)]
    [times] = kernel_times(read_events(chrome("/host:CPU", events)), module)
    assert times.kernels == pytest.approx({"a": 4e-6, "b": 96e-6})


@pytest.mark.parametrize("has_times", [True, False])
def test_an_autotuners_trial_compiles_are_not_counted(has_times):
    def ran(name, *inside):
        return [f"  HLO pass {name}", *inside, *([f"HLO pass: {name} time: 5 us (5 us)"] if has_times else [])]

    def pipeline(module, name):
        return f"Running HLO pass pipeline on module {module}: {name}"

    trials = [pipeline("trial", "prepare"), *ran("dce"), *ran("only-in-trials")] * 3
    said = [pipeline("jit_f", "one"), *ran("dce"), *ran("autotuner", *trials), pipeline("jit_f", "two"), *ran("dce")]
    log = "".join(f"I1225 10:00:00.000001 7 hlo_pass_pipeline.cc:181] {line}\n" for line in said)
    assert {record.name: record.runs for record in logs.passes(log) if not record.pipeline} == {
        "dce": 2,
        "autotuner": 1,
    }


GPU_MODULE = """HloModule m
slice { p = f32[8,8] parameter(0)
 inner = f32[8,8] custom-call(p, p), custom_call_target="__cublas$gemm" }
ENTRY e { p = f32[8,8] parameter(0)
 a = f32[8,8] negate(p)
 sliced = f32[8,8] fusion(a), kind=kCustom, calls=slice
 b = f32[8,8] sine(sliced) }"""


def gpu_trace(*ops, plane="/device:GPU:0"):
    """Each op takes 10 µs."""
    return chrome(
        plane, [("Stream #1", "k", {"hlo_op": op, "hlo_module": "m"}, 10 * at, 10) for at, op in enumerate(ops)]
    )


def test_time_in_command_buffers_stays_in_the_total_and_stops_a_diff():
    Path("m.hlo").write_text(GPU_MODULE)
    trace = gpu_trace("a", "command_buffer_2", "b")
    found = document("profile", "m.hlo", "--profile", trace)
    assert found["ms"] == pytest.approx(0.03)
    assert "command buffers hide the kernels of 0.01 ms" in " ".join(found["warnings"])
    assert "--xla_gpu_enable_command_buffer=" in error("diff", "m.hlo", "m.hlo", "--profile", trace, "--profile", trace)


def test_the_hosts_launches_are_not_shown_as_a_gpus_time():
    Path("gpu_after_optimizations.txt").write_text(GPU_MODULE)
    assert "trace.json" in error(
        "profile", "gpu_after_optimizations.txt", "--profile", gpu_trace("a", "sliced", "b", plane="/host:CPU")
    )


def test_a_dynamic_slice_fusion_gets_the_time_of_the_op_inside_it():
    [times] = kernel_times(read_events(gpu_trace("a", "inner", "b")), parse(GPU_MODULE)[0])
    assert times.kernels == pytest.approx(dict.fromkeys(("a", "sliced", "b"), 10e-6))


@pytest.mark.parametrize(("op", "seconds"), [("all-reduce-start", 1), ("fusion", 9)])
def test_waiting_in_a_collective_is_not_work(op, seconds):
    early, late = Event("m", "", op, "/device:GPU:0", 0, 9), Event("m", "", op, "/device:GPU:1", 8, 9)
    assert busy_seconds([early, late]) == seconds


def test_diff_says_that_traces_need_their_dumps():
    trace = gpu_trace("a")
    assert "--profile" in error("diff", trace, trace)

"""Synthetic programs and times, whose answers are exact."""

import json

import pytest
from support import kept_run

from hloprobe.hlo.parser import parse
from hloprobe.program.blame import waste
from hloprobe.program.blame.causes import blame
from hloprobe.program.blame.precision import Precision
from hloprobe.program.blame.suspects import suspects
from hloprobe.program.diff.changes import diff_programs
from hloprobe.program.program import Program
from hloprobe.run.folder import RunFolder
from hloprobe.study.culprits import culprits as blame_culprits
from hloprobe.study.study import Study


def at(line):
    return f', metadata={{op_name="f/op" source_file="m.py" source_line={line}}}'


SCALE = f"b = f32[500,64] broadcast(s), dimensions={{1}}\n m = f32[500,64] multiply(b, x){at(2)}"
INPUTS = "p = f32[64] parameter(0)\n x = f32[500,64] parameter(1)"
FUSED = f"""f {{ {INPUTS}\n s = f32[64] sine(p){at(1)}\n {SCALE} }}
ENTRY e {{ {INPUTS}\n all = f32[500,64] fusion(p, x), kind=kLoop, calls=f }}"""
APART = f"""f {{ s = f32[64] parameter(0)\n x = f32[500,64] parameter(1)\n {SCALE} }}
ENTRY e {{ {INPUTS}\n small = f32[64] sine(p){at(1)}\n big = f32[500,64] fusion(small, x), kind=kLoop, calls=f }}"""


def program(text, **milliseconds):
    return Program(parse(text)[0], times={name: ms / 1e3 for name, ms in milliseconds.items()} or None)


def test_the_wasted_line_is_blamed_and_not_the_root():
    [found] = blame(diff_programs(program(FUSED, all=10), program(APART, small=1, big=2)))
    assert (found.cause, found.source) == ("recomputed", ["m.py:1"])
    assert found.excess == pytest.approx(0.007)
    assert found.explanation == "A 64-element value that takes 1 op is recomputed 500 times over."


def test_waste_that_costs_no_time_is_no_culprit():
    assert not blame(diff_programs(program(FUSED, all=3), program(APART, small=1, big=2)))


def test_the_slower_side_may_be_the_second():
    [found] = blame(diff_programs(program(APART, small=1, big=2), program(FUSED, all=10)), slower_is_before=False)
    assert [kernel.name for kernel in found.kernels] == ["all"]


def test_an_unchanged_kernel_is_never_a_culprit():
    assert not blame(diff_programs(program(FUSED, all=10), program(FUSED, all=1)))


def test_a_slowdown_with_no_sign_in_the_hlo_is_called_unknown():
    [found] = blame(diff_programs(program(APART, small=5, big=5), program(FUSED, all=2)))
    assert found.cause == "unknown"


def test_a_large_intermediate_is_blamed_with_its_size():
    large = [text.replace("[64]", "[100000]").replace(",64]", ",100000]") for text in (APART, FUSED)]
    [found] = blame(diff_programs(program(large[0], small=5, big=5), program(large[1], all=2)))
    assert (found.cause, found.source) == ("materialised", ["m.py:1"])
    assert found.explanation.startswith("400 kB")


def test_a_duplicated_producer_is_blamed_with_its_count():
    def fanout(shared):
        first = "s = f32[64] parameter(0)" if shared else f"p = f32[64] parameter(0)\n s = f32[64] sine(p){at(1)}"
        ops = ["negate", "abs", "floor"]
        bodies = "".join(f"b{op} {{ {first}\n r = f32[64] {op}(s){at(2)} }}\n" for op in ops)
        source = (
            f"x = f32[64] parameter(0)\n once = f32[64] sine(x){at(1)}" if shared else "once = f32[64] parameter(0)"
        )
        calls = "".join(f"{op} = f32[64] fusion(once), kind=kLoop, calls=b{op}\n" for op in ops)
        return f"{bodies}ENTRY e {{ {source}\n {calls} t = (f32[64], f32[64], f32[64]) tuple({', '.join(ops)}) }}"

    slow, fast = (
        program(fanout(False), negate=4, abs=4, floor=4),
        program(fanout(True), once=3, negate=1, abs=1, floor=1),
    )
    [found] = blame(diff_programs(slow, fast))
    assert (found.cause, found.source, len(found.kernels)) == ("duplicated", ["m.py:1"], 3)
    assert found.excess == pytest.approx(0.006)
    assert "into 3 fusions" in found.explanation


def test_a_library_call_can_be_the_culprit():
    text = "ENTRY e { a = f32[9,9] parameter(0)\n k = f32[9,9] %s }"
    library = program(text % 'custom-call(a), custom_call_target="slow"', k=5)
    [found] = blame(diff_programs(library, program(text % "negate(a)", k=1)))
    assert found.cause == "library"


@pytest.mark.parametrize(
    ("rest", "shape", "evaluations"),
    [
        ("r = f32[7,64] broadcast(s), dimensions={1}", "f32[7,64]", (448, 448)),
        ("r = f32[64,7] broadcast(s), dimensions={0}", "f32[64,7]", (448, 64)),
        ("r = f32[64] multiply(s, s)", "f32[64]", (64, 64)),
        (
            "a = f32[63] slice(s), slice={[0:63]}\n b = f32[63] slice(s), slice={[1:64]}\n r = f32[63] add(a, b)",
            "f32[63]",
            (126, 126),
        ),
    ],
)
def test_evaluations_are_counted_once_for_each_way_of_indexing(rest, shape, evaluations):
    body = f"f {{ p = f32[64] parameter(0)\n s = f32[64] sine(p)\n {rest} }}"
    [kernel] = program(
        f"{body} ENTRY e {{ p = f32[64] parameter(0)\n k = {shape} fusion(p), kind=kLoop, calls=f }}"
    ).kernels
    assert waste.evaluations(kernel)[kernel.ops[0]] == pytest.approx(evaluations)


def test_one_program_shows_its_waste_by_itself():
    assert [(s.cause, s.source) for s in suspects(program(FUSED))] == [("recomputed", ["m.py:1"])]
    assert not suspects(program(APART))


@pytest.mark.parametrize(("last", "culprits"), [(0.04, {40}), (1e-6, set())])
def test_a_culprit_is_slow_in_every_profile(last, culprits):
    run = RunFolder(kept_run("run-format-1"))
    *stalled, least = (p.kernels for round_ in run.rounds for p in round_.profiles if p.setting == "baseline")
    assert len(stalled) >= 2
    for kernels in (*stalled, least):
        kernels.update(dict.fromkeys(kernels, last if kernels is least else 0.09))
    assert {round(culprit.ms) for culprit in blame_culprits(Study(run))} == culprits


def test_many_tiny_kernels_are_a_cause():
    chain = "".join(f"k{n + 1} = f32[64] negate(k{n}){at(3)}\n" for n in range(8))
    entry = "ENTRY e { p = f32[64] parameter(0)\n all = f32[64] fusion(p), kind=kLoop, calls=f }"
    fused = f"f {{ k0 = f32[64] parameter(0)\n {chain} }} {entry}"
    slow = program(f"ENTRY e {{ k0 = f32[64] parameter(0)\n {chain} }}", **{f"k{n + 1}": 0.0015 for n in range(8)})
    [found] = blame(diff_programs(slow, program(fused, all=0.002)))
    assert (found.cause, found.explanation) == (
        "many-kernels",
        "The work is split into 8 kernels of about 1.50 µs each, against 1.",
    )


def test_a_changed_tiling_is_named():
    def tiled(rows):
        config = {"block_level_fusion_config": {"num_warps": "4", "output_tiles": [{"sizes": [str(rows), "64"]}]}}
        return FUSED.replace(
            "kind=kLoop", f"kind=kCustom, backend_config={json.dumps({'fusion_backend_config': config})}"
        )

    [found] = blame(diff_programs(program(tiled(1), all=4), program(tiled(16), all=2)))
    assert found.cause == "code-generation"
    assert "tiles of 1×64 and 4 warps, where the faster side has Triton, with tiles of 16×64" in found.explanation


@pytest.mark.parametrize(("fraction", "culprits"), [(1.0, 0), (0.2, 1)])
def test_steady_profiles_can_blame_a_slighter_loss(fraction, culprits):
    diff = diff_programs(program(APART, small=1, big=10), program(FUSED, all=10))
    assert len(blame(diff, precision=Precision(fraction))) == culprits

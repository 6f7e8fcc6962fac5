"""The headline, the table and the fix of one run agree, whatever was measured."""

import re

import pytest
from fake_executor import Script
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import around, context, shown
from support import kept_run

from hloprobe.interventions import Bind, Cut, DisablePasses, Flag, Threads, Variable, WithoutXla
from hloprobe.race.compile_settings import compile_all
from hloprobe.run.folder import RunFolder
from hloprobe.run.records import Setting, SourceOp
from hloprobe.study.culprits import culprits
from hloprobe.study.study import Study

CONTROL = Setting.of(DisablePasses(("expander",)))
SETTINGS = [
    *(Setting.of(DisablePasses((name,))) for name in ("fusion", "algsimp")),
    Setting.of(Flag("--xla_fast=true")),
    Setting.of(DisablePasses(("cse",)), Flag("--xla_wide=true")),
    Setting.of(Variable("SPEED", "high")),
    Setting.of(Threads(1)),
    Setting.of(Bind(("weights",))),
    Setting.of(WithoutXla()),
    Setting("cut m.py:3", (Cut("jit_fn", ("sine_hp1",), "m.py:3"), *CONTROL.interventions), CONTROL.name),
]
CUT = SETTINGS[-1]
SCRIPTS = st.builds(
    Script,
    ms=st.builds(around, st.sampled_from([0.1, 4, 8.5, 9.7, 10, 11, 30]), st.sampled_from([0.001, 0.03, 0.3])),
    compile_seconds=st.sampled_from([8, 8, 7, 0.4]),
    temp_bytes=st.sampled_from([10**8, 10**8, 10**6]),
    fails=st.sampled_from([False] * 7 + [True]),
    same_outputs=st.sampled_from([True] * 5 + [False]),
)
# A setting has None for rounds if it was never compiled.
RUNS = st.dictionaries(
    st.sampled_from(SETTINGS), st.tuples(SCRIPTS, st.sampled_from([None, 0, 1, 3, 6, 14])), min_size=1
)


def measured(entries, kind):
    scripts = {setting.name: script for setting, (script, _) in entries.items()}
    plain = dict.fromkeys(["baseline", CONTROL.name], Script(compile_seconds=8, temp_bytes=10**8))
    made = context(scripts | plain, kind, passes=[])
    run, rounds = made.run, {setting: count for setting, (_, count) in entries.items()}
    run.source_ops[0, "jit_fn"] = {"sine_hp1": SourceOp("sine", "", (), "tensor<2xf32>", "", (), "", "", "")}
    if CUT in rounds:
        rounds[CONTROL] = rounds[CUT]
    run.plan(rounds)
    compile_all(made, [setting for setting, count in rounds.items() if count is not None])
    for number in range(15):
        due = [s for s, count in rounds.items() if number < (count or 0) and run.results[s.name].status == "ok"]
        run.rounds += made.executor.time(due, (), {"baseline", *(setting.name for setting in due)})
    run.header.complete = True
    return shown(made)


def is_named(row, text):
    has_parts = all(f"`{part}`" in text for part in row["name"].split())
    return has_parts or f"`{row['name']}`" in text or (row["name"].startswith("cut ") and "A barrier at m.py:3" in text)


@settings(max_examples=250)
@given(RUNS, st.sampled_from(["sweep", "fix"]))
def test_the_headline_agrees_with_the_table(entries, kind):
    found = measured(entries, kind)
    rows, summary, text = found["settings"], found["summary"], found["text"]
    usable = [row for row in rows if row["verdict"] not in ("failed", "differs") and row["hlo"]]
    best = max((row for row in rows if row["verdict"] == "faster"), key=lambda row: row["speedup"], default=None)
    lead = text.partition("\n")[0]
    if best:
        assert lead.startswith("Fix: ") if kind == "fix" else is_named(best, lead)
        assert not re.search("No patch|No gain|can gain more than", text)
    looks = [row for row in rows if row["verdict"] == "inconclusive" and row["speedup"]]
    large = max(looks, key=lambda row: row["speedup"], default=None)
    said = found["verbose"] if kind == "fix" and best else summary
    if large and large["speedup"] >= 1.25 * (best["speedup"] if best else 1):
        assert is_named(large, said)
        assert "unconfirmed" in said
    with_xla = [row for row in usable if row["name"] != "no XLA"]
    assert ("x faster: 400 ms of processor time" in said) == any(r["compile_seconds"] == 0.4 for r in with_xla)
    assert ("needs 1.00 MB of temporaries" in said) == any(row["temp_bytes"] == 10**6 for row in with_xla)
    if (claim := re.search(r"No setting can gain more than (\d+)%", summary)) and found["max_gain"]:
        assert found["max_gain"] <= 1 + int(claim[1]) / 100 + 1e-9
    assert not re.search(r"\b0\.\d+x", text)
    candidates = [row for row in rows if row["verdict"] not in ("failed", "differs")]
    assert (found["max_gain"] is None) == (not candidates or any(row["max_gain"] is None for row in candidates))
    assert all(found["max_gain"] >= row["interval"][1] for row in candidates if found["max_gain"] and row["interval"])
    if kind == "sweep" and not best and any(row["status"] == "not-run" for row in candidates):
        assert found["next"].endswith("--resume")
    assert text.splitlines()[-1].startswith(f"Next:   {found['next']}   # ")
    if kind == "fix":
        assert bool(found["fixes"]) == bool(best) == lead.startswith("Fix: ")
        assert not best or any(re.match(r"    \S|Close over|Put a barrier", line) for line in found["advice"])


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        (SETTINGS[3], "    XLA_FLAGS='--xla_wide=true --xla_disable_hlo_passes=cse'"),
        (SETTINGS[4], "    export SPEED=high"),
        (SETTINGS[7], "    tf.function(fn, jit_compile=False)"),
    ],
)
def test_each_kind_of_winner_has_its_own_advice(setting, advice):
    assert measured({setting: (Script((1.0,)), 6)}, "fix")["advice"][-1] == advice


def test_a_cut_that_is_faster_is_the_fix_before_it_has_beaten_its_flags():
    made = context({CUT.name: Script((1.0,))}, "fix", passes=[])
    made.run.source_ops[0, "jit_fn"] = {"sine_hp1": SourceOp("sine", "", (), "tensor<2xf32>", "", (), "", "", "")}
    compile_all(made, made.run.plan([CONTROL, CUT]))
    for _ in range(6):
        made.run.rounds += made.executor.time([CUT], (), ())
    found = shown(made)
    assert (found["speedup"], found["disabled"], found["fixes"][0]["kind"]) == (pytest.approx(10), ["expander"], "cut")


def test_no_kernel_costs_more_than_the_call():
    run = RunFolder(kept_run("run-format-1"))
    for profile in (profile for round_ in run.rounds for profile in round_.profiles):
        profile.kernels.update({name: 3 * seconds for name, seconds in profile.kernels.items()})
    study = Study(run)
    assert [culprit.ms for culprit in culprits(study)] == pytest.approx([study.baseline_ms] * 2)
    assert study.profiled_ms("baseline") > 2 * study.baseline_ms

"""`fix` against the fake executor, on the HLO and source of a recorded run whose baseline is one wasteful kernel."""

from dataclasses import replace

import pytest
from fake_executor import FakeExecutor, Script
from scripted import around, finished, shown
from support import kept_run

from hloprobe import policy
from hloprobe.commands.fix.strategy import fix
from hloprobe.errors import HloprobeError
from hloprobe.race.context import Context
from hloprobe.run.folder import RunFolder
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import Options
from hloprobe.study.culprits import culprits
from hloprobe.study.study import Study

CUT, WIDE = "cut trig_broadcast.py:13", "--xla_cpu_prefer_vector_width=512"


def prepared(times, patch_keeps=1.0, compile_seconds=1.0, **options):
    """`times` has a call's milliseconds by setting. The baseline takes 40, as does any other."""
    old = RunFolder(kept_run("run-format-1"))
    [unit] = old.captures[0].units
    run = Measurements(replace(old.header, kind="fix", settings=[], options=Options(**options)), old.path)
    run.add_capture(0, old.manifest(0) | {"units": [{"id": "jit_fn", "name": "jit_fn", "calls": 1}]})
    run.sources = old.sources
    run.source_ops = {(number, "jit_fn"): old.tags(0, unit.id) for number in range(4)}

    def script_of(setting):
        original = run.setting(setting.patch_of or setting.name)
        ms = times.get(original.name, 40.0)
        recorded = CUT if original.cuts else "fusion" if original.disabled == ("fusion",) else "baseline"
        hlo = old.dumped(recorded, unit.id).stage().path.read_text()
        # Any other that has a time of its own must be another program.
        hlo = None if original.name in times and original.name not in (CUT, "fusion") else hlo
        hlo = old.dumped("baseline", unit.id).stage().path.read_text() if original.cuts and ms == 40 else hlo
        ms /= patch_keeps if setting.is_patched else 1
        return Script(around(ms, 0.001), hlo=hlo, compile_seconds=compile_seconds)

    return Context.of(run, FakeExecutor(run, script_of, old.results["baseline"].passes))


def searched(times, **options):
    return finished(prepared(times, **options), fix)


def test_a_cut_is_preferred_and_the_promise_is_its_patched_copys():
    found = shown(searched({CUT: 2.1, "fusion": 2.0}, patch_keeps=0.8))
    assert ([fix["value"] for fix in found["fixes"]], found["disabled"]) == (["gain"], ["cse_barrier_expander"])
    assert found["speedup"] == found["patched_speedup"] == pytest.approx(0.8 * 40 / 2.1, rel=0.01)
    assert found["candidates"][0]["source"] == ["trig_broadcast.py:13"]
    assert 'compiler_options={"xla_disable_hlo_passes": "cse_barrier_expander"}' in found["patch"]
    assert found["next"].startswith("git apply")
    added = [line for line in found["patch"].splitlines() if line.startswith("+")]
    assert all(line.rstrip() in found["verbose"] for line in added)
    assert "+ gain = jax.lax.optimization_barrier(gain)" in found["text"]


def test_a_cut_recovers_its_share_of_what_the_flag_wins_back():
    made = searched({CUT: 16.44, "fusion": 2.0}, cuts=("trig_broadcast.py:13",), disable=("fusion",))
    assert [c.proof.recovered for c in culprits(Study(made.run))] == pytest.approx([0.62, 0.62], abs=0.005)


def test_a_pass_is_handed_over_as_a_patch_when_it_is_clearly_better():
    found = shown(searched({CUT: 16.44, "fusion": 2.0}))
    assert (found["disabled"], found["speedup"]) == (["fusion"], pytest.approx(20, rel=0.01))
    assert '+    return jax.jit(fn, compiler_options={"xla_disable_hlo_passes": "fusion"})' in found["patch"]


def test_small_gains_are_found_and_combined():
    found = shown(searched({"algsimp": 36.5, WIDE: 36.0, f"algsimp {WIDE}": 32.0}))
    assert (found["disabled"], found["flags"], found["speedup"]) == (["algsimp"], [WIDE], pytest.approx(1.25, rel=0.01))
    assert '{"xla_cpu_prefer_vector_width": 512, "xla_disable_hlo_passes": "algsimp"}' in found["patch"]


def test_a_part_that_earns_nothing_is_left_out():
    found = shown(searched({"algsimp": 30.0, WIDE: 36.0, f"algsimp {WIDE}": 29.5}))
    assert (found["disabled"], found["flags"]) == (["algsimp"], [])


def test_a_flag_that_loosens_arithmetic_is_tried_only_when_asked_for():
    loose = "--xla_cpu_enable_fast_math=true"
    assert shown(searched({loose: 10.0}))["fixes"] == []
    assert '"xla_cpu_enable_fast_math": True' in shown(searched({loose: 10.0}, flags=(loose,)))["patch"]


def test_an_edit_that_measured_no_gain_is_never_advised():
    found = shown(searched({CUT: 20.0}, patch_keeps=0.475))
    assert (found["fixes"], found["speedup"], found["patch"]) == ([], 1.0, None)
    assert "is not advised: a copy of the source with that edit measured: 1.05x slower" in found["text"]
    assert "Fix:" not in found["text"]


def test_when_no_patch_runs_a_flag_is_still_advice_and_a_cut_is_not():
    def broken(files):
        raise HloprobeError("Importing model.py failed:\n\nValueError: no such option")

    made = prepared({CUT: 2.0, "fusion": 4.0})
    made.executor.capture_patched = broken
    found = shown(finished(made, fix))
    assert (found["disabled"], found["patch"], found["speedup"]) == (["fusion"], None, pytest.approx(10, rel=0.01))
    assert "is not advised: a copy of the source with that edit cannot be used" in found["text"]


def test_no_fix_comes_with_its_bound():
    found = shown(searched({}))
    assert (found["fixes"], found["max_gain"] < 1.05) == ([], True)
    assert "\nTried 4 cuts, 7 passes, 3 flags. No setting can gain more than " in found["text"]


def test_a_short_budget_goes_to_the_best_candidate_and_its_patch():
    made = searched({CUT: 2.0}, budget=70, compile_seconds=7.0)
    found = shown(made)
    assert made.executor.compiled[:2] == ["baseline", CUT]
    assert (found["patched_speedup"], made.executor.now() <= 70) == (pytest.approx(20, rel=0.01), True)


def test_a_cut_of_which_the_estimate_expects_nothing_still_goes_before_most_passes(monkeypatch):
    monkeypatch.setattr(candidate_order, "LIKELY_PROMISE", 100.0)
    made = searched({CUT: 34.0})
    tried = list(made.run.results)
    assert tried.index(WIDE) < tried.index(CUT) < tried.index("layout-assignment")
    assert shown(made)["speedup"] == pytest.approx(40 / 34, rel=0.01)


def test_a_budget_that_is_nearly_spent_goes_to_the_patch_and_not_to_combinations():
    made = prepared({CUT: 30.0, "algsimp": 32.0, WIDE: 32.0}, budget=100, compile_seconds=2.0)
    time_ = made.executor.time

    def slowly(settings, *rest):
        if settings and len(made.run.rounds) == 3:
            made.executor.clock = 75
        return time_(settings, *rest)

    made.executor.time = slowly
    assert shown(finished(made, fix))["patched_speedup"] == pytest.approx(40 / 30, rel=0.01)
    assert not any("algsimp" in name and name != "algsimp" for name in made.executor.compiled)


def test_a_search_that_is_stopped_keeps_what_it_has_confirmed():
    made = prepared({CUT: 2.0})
    compile_ = made.executor.compile

    def stopped(settings, *rest):
        if any(setting.flags for setting in settings):
            raise KeyboardInterrupt
        return compile_(settings, *rest)

    made.executor.compile = stopped
    with pytest.raises(KeyboardInterrupt):
        fix(made)
    found = shown(made)
    assert (found["speedup"], found["patched_speedup"]) == (pytest.approx(20, rel=0.01), None)
    assert "the edit was not measured" in found["text"]


def test_a_decisive_win_ends_the_search_and_resuming_tries_the_rest():
    made = searched({CUT: 2.0})
    assert "had yet to run; --resume" in shown(made)["verbose"]
    assert "not run" not in shown(finished(made, fix))["summary"]


def test_the_field_is_halved_after_each_round():
    times = {"algsimp": 30.0, WIDE: 32.0, "fusion": 80.0}
    rounds = searched(times).executor.rounds_of
    assert (rounds["fusion"], rounds[WIDE]) == (1, 1 + policy.HALVINGS)


def test_a_second_search_with_another_cut_measures_its_own_patch():
    other = "trig_broadcast.py:13:27-35"
    made = searched({CUT: 2.0, f"cut {other}": 20.0})
    made.run.header.options = Options(cuts=(other,))
    found = shown(finished(made, fix))
    assert ([fix["cut"] for fix in found["fixes"]], found["patched_speedup"]) == ([other], pytest.approx(2, rel=0.01))
    assert "optimization_barrier(gain * k)" in found["patch"]

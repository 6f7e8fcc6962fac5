"""Holds a workload, as it is now, against an earlier run."""

from dataclasses import replace

from hloprobe.analysis.dump_diff import diff_opened
from hloprobe.analysis.dumps import open_baseline
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts import gate as gates
from hloprobe.analysis.verdicts.outcomes import outcomes
from hloprobe.interventions import OtherCapture
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import Setting
from hloprobe.strategies.compiling import compile_all
from hloprobe.strategies.context import Context
from hloprobe.strategies.goals import SlowerThan
from hloprobe.strategies.race import race


def check(
    context: Context, then: Study, python: str | None, max_slowdown: float | None, max_memory_growth: float | None
) -> gates.Gate:
    """`python` is an interpreter with the earlier run's versions, if one is at hand."""
    now = Study(context.run)
    sides = [open_baseline(study) for study in (then, now)]
    for entry in (entry for side in sides for entry in side.entries):
        entry.program = replace(entry.program, times=None)  # Stored times are of another day, or another machine.
    gate = gates.Gate(diff_opened(*sides))
    gates.check_fusions(gate, then, now)
    if max_memory_growth is not None:
        gates.check_memory(gate, then, now, max_memory_growth)
    if max_slowdown is not None:
        check_time(context, then.run, python, gate, max_slowdown)
    return gate


def check_time(context: Context, earlier: Measurements, python: str | None, gate: gates.Gate, limit: float) -> None:
    """Times the earlier run's program beside today's, until the slowdown is on one side of the limit."""
    run = context.run
    if why := obstacle(run, earlier, python):
        gate.unchecked.append(f"Time was not compared, because {why}.")
        return
    [setting] = run.plan(
        [Setting("earlier program", (OtherCapture(run.adopt_capture(earlier, python), same_outputs=False),))]
    )
    compile_all(context, [setting])
    race(context, [setting], SlowerThan(limit))
    gates.check_time(gate, outcomes(run)[setting.name], limit)


def obstacle(run: Measurements, earlier: Measurements, python: str | None) -> str | None:
    """Returns why the earlier program cannot be timed here, with the remedy."""
    old = earlier.captures[0]
    if not (run.has_device and earlier.has_device):
        return "nothing runs for a --target or for shapes. Leave out --max-slowdown"
    if not earlier.holds_inputs(0):
        return "the earlier run was stripped of its program. Give --against the whole run"
    if old.live:
        return f"the earlier run cannot be replayed: {old.live}. Record it again, or use `hloprobe compare --rev`"
    if earlier.platform != run.platform:
        return f"the earlier run was on another kind of device, {old.environment.device}. Record it again here"
    if python is None:
        name, version = next(iter(old.environment.versions.items()))
        return (
            f"the earlier run used {name} {version}, and no interpreter with that is at hand."
            " Record it on this machine with `hloprobe profile --python PATH`"
        )
    return None

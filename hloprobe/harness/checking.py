"""Compiles a workload as it is now, and holds it against an earlier run."""

import shutil
from dataclasses import replace

from hloprobe.analysis.dumps import diff_opened, open_modules
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts import gate as gates
from hloprobe.analysis.verdicts.outcomes import outcomes
from hloprobe.harness.compiling import compile_settings
from hloprobe.harness.lab import Lab
from hloprobe.harness.timing import measure
from hloprobe.run.records import Setting

EARLIER = "earlier program"


def check(lab: Lab, then: Study, max_slowdown: float | None, max_memory_growth: float | None) -> gates.Gate:
    sides = [open_modules(path) for path in (then.run.path, lab.run.path)]
    for entry in (entry for side in sides for entry in side.entries):
        entry.program = replace(entry.program, times=None)  # Stored times are of another day, or another machine.
    gate, now = gates.Gate(diff_opened(*sides)), Study(lab.run)
    gates.check_fusions(gate, then, now)
    if max_memory_growth is not None:
        gates.check_memory(gate, then, now, max_memory_growth)
    if max_slowdown is not None:
        if obstacle := _obstacle(lab, then):
            gate.notes.append(f"Time was not compared, because {obstacle}.")
        else:
            _time_earlier(lab, then)
            gates.check_time(gate, outcomes(lab.run)[EARLIER], max_slowdown)
    return gate


def _obstacle(lab: Lab, then: Study) -> str | None:
    old, new = then.run.captures[0], lab.run.captures[0]
    if not lab.has_device:
        return "nothing runs for a --target"
    if old.live or not all((then.run.capture_path(0) / unit.id / "inputs").is_dir() for unit in old.units):
        return "the earlier run holds no program that can be replayed here, and stored times are never compared"
    if (old.environment.versions, old.environment.platform) != (new.environment.versions, new.environment.platform):
        return "the earlier run used another version or device; `hloprobe compare` times two versions side by side"
    return None


def _time_earlier(lab: Lab, then: Study) -> None:
    shutil.copytree(then.run.capture_path(0), lab.run.capture_path(1))
    manifest = then.run.manifest(0)
    # Its own flags, and not today's, so that a change of flags is a change like any other.
    lab.run.add_capture(1, {**manifest, "base_flags": then.run.header.xla_flags})
    lab.run.header.pythons.append(lab.run.header.pythons[0])
    lab.compares_outputs = False
    settings = lab.add([Setting(EARLIER, capture=1)])
    compile_settings(lab, settings, share_of_budget=1)
    measure(lab, settings)

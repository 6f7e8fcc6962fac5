"""The most that a setting could gain, estimated before it is timed. Nothing here is a measurement of it."""

from hloprobe import policy
from hloprobe.program.diff.changes import diff_programs
from hloprobe.run.records import BASELINE, Result
from hloprobe.study.study import Study


def bounded_share(study: Study, result: Result) -> float | None:
    """The share of the baseline's time in the kernels that a setting changes, if too small to be worth timing.

    It rests on the baseline's first profile alone, so that later rounds cannot reopen the question.
    """
    run = study.run
    baseline, changed = run.results.get(BASELINE), {record.id: record for record in result.modules}
    first = next((r.profiles for r in run.rounds if any(p.setting == BASELINE for p in r.profiles)), [])
    if run.platform.has_device_clock:  # Launches cost time outside any kernel, and rounds are cheap.
        return None
    if not baseline or not run.setting(result.setting).is_ablation or not alike_in_memory(result, baseline):
        return None
    total = touched = 0.0
    for record in baseline.modules:
        profiles = (p.kernels for p in first if (p.setting, p.module) == (BASELINE, record.id))
        times = max(profiles, key=lambda kernels: sum(kernels.values()), default={})
        if not times or record.id not in changed:
            return None
        diff = diff_programs(study.untimed(BASELINE, record), study.untimed(result.setting, changed[record.id]))
        # A kernel that moves into or out of a loop keeps its code.
        kept = {
            before.name
            for before, after in diff.unchanged
            if (before.runs, before.in_loop) == (after.runs, after.in_loop)
        }
        calls = study.calls(BASELINE, record)
        total += calls * sum(times.values())
        touched += calls * sum(seconds for name, seconds in times.items() if name not in kept)
    share = touched / total if total else 1.0
    return share if share < 1 - 1 / (1 + run.header.options.min_effect) else None


def alike_in_memory(one: Result, other: Result) -> bool:
    if one.temp_bytes is None or other.temp_bytes is None:
        return False
    low, high = sorted((one.temp_bytes, other.temp_bytes))
    return high <= max(policy.ALIKE_MEMORY * low, low + policy.CACHED_BYTES)

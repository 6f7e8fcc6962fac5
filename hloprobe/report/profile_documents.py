"""The JSON of `profile`, and of findings. docs/json.md lists the fields."""

from dataclasses import asdict

from hloprobe.analysis.lint.findings import Finding, Subject
from hloprobe.analysis.profile.breakdown import Breakdown
from hloprobe.analysis.profile.limits import Distance
from hloprobe.analysis.profile.memory import Role
from hloprobe.analysis.profile.time import Total
from hloprobe.analysis.wording import duration, size
from hloprobe.report.rows import Row

MAX_BUFFERS, MAX_KERNELS, MAX_ROWS = 1000, 20, 20


def profile_document(breakdown: Breakdown) -> Row:
    run = breakdown.study.run if breakdown.study else None
    limits, wall = (run.header.device_limits, run.captures[0].wall_time) if run else (None, None)
    return {
        "summary": " ".join(profile_headline(breakdown)),
        "ms": breakdown.ms,
        "lines": total_rows(breakdown, breakdown.lines, "place"),
        "remainder_ms": breakdown.remainder_ms,
        "functions": total_rows(breakdown, breakdown.by_function),
        "scopes": total_rows(breakdown, breakdown.by_scope),
        "library_lines": total_rows(breakdown, breakdown.by_library_line),
        "kinds": total_rows(breakdown, breakdown.by_kind),
        "limits": limits and {**asdict(limits), "kernels": [_distance_row(*pair) for pair in breakdown.distances]},
        "memory": _memory_row(breakdown),
        "compile": compile_row(breakdown),
        "script": wall
        and run
        and {
            "seconds": wall.total,
            "trace_seconds": wall.tracing,
            "compile_seconds": wall.compiling,
            "xla_seconds": wall.running,
            "other_seconds": wall.total - wall.tracing - wall.compiling - wall.running,
            "recompiled": [
                {key: getattr(function, key) for key in ("name", "compiles", "seconds", "changed")}
                for function in run.captures[0].recompiled
            ],
        },
        "findings": list(map(finding_row, breakdown.findings)),
    }


def profile_headline(breakdown: Breakdown) -> list[str]:
    said = []
    for line in breakdown.lines[:1]:
        share = f"{line.amount / breakdown.whole:.0%}"
        said.append(
            f"{line.name} takes {duration(line.amount)}, {share} of the time."
            if breakdown.is_measured
            else f"No kernel was timed. By an estimate, {line.name} has {share} of the work."
        )
    if breakdown.largest:
        said.append(f"A call needs {size(breakdown.largest[1].peak_bytes)}.")
    if breakdown.compile_time:
        said.append(f"Compiling takes {duration(breakdown.compile_time.total * 1e3)}.")
    return said or ["The program runs no kernel."]


def total_rows(breakdown: Breakdown, totals: list[Total], key: str = "name") -> list[Row]:
    """Where nothing was timed, only `share` has a value, and it is an estimate."""
    return [
        {
            key: total.name,
            "ms": total.amount if breakdown.is_measured else None,
            "forward_ms": total.forward if breakdown.is_measured else None,
            "backward_ms": total.backward if breakdown.is_measured else None,
            "share": total.amount / breakdown.whole,
            "kernels": total.kernels[:MAX_KERNELS],
        }
        for total in totals
    ]


def finding_row(finding: Finding) -> Row:
    row = {key: value for key, value in asdict(finding).items() if key not in ("share", "costs", "is_measured")}
    cost = finding.costs and {"of": finding.costs.value, "share": finding.share, "measured": finding.is_measured}
    return row | {"cost": cost}


def cost_text(finding: Row) -> str:
    if not (cost := finding["cost"]):
        return ""
    share = f"{cost['share']:.0%}" if cost["share"] >= 0.01 else "under 1%"
    return f"{share} of the {cost['of']}, {'measured' if cost['measured'] else 'by an estimate'}"


def _distance_row(subject: Subject, distance: Distance) -> Row:
    return {
        "module": subject.entry.name,
        "name": distance.kernel.name,
        "ms": distance.seconds * subject.entry.calls * 1e3,
        "bytes_per_second": distance.bytes_per_second,
        "flops_per_second": distance.flops_per_second,
        "limit": "memory" if distance.is_bound_by_memory else "arithmetic",
        "estimated_saving_ms": distance.saving * subject.entry.calls * 1e3,
        "source": list(filter(None, subject.places([distance.kernel])))[:5],
    }


def _memory_row(breakdown: Breakdown) -> Row | None:
    if breakdown.largest is None:
        return None
    subject, memory = breakdown.largest
    return {
        "module": subject.entry.name,
        "peak_bytes": memory.peak_bytes,
        **{f"{role}_bytes": memory.bytes_by_role[role] for role in Role},
        "constant_bytes": memory.constant_bytes,
        "buffers": [
            {"bytes": b.bytes, "name": b.name, "kind": b.role.value, "shape": b.shape}
            | {"source": [b.origin.place] if b.origin.place else []}
            for b in memory.buffers[:MAX_BUFFERS]
        ],
    }


def compile_row(breakdown: Breakdown) -> Row:
    time, made = breakdown.compile_time, breakdown.instructions
    return {
        "seconds": time and time.total,
        "trace_seconds": time and (time.tracing or 0.0),
        "passes_seconds": time and time.passes,
        "codegen_seconds": time and time.code_generation,
        "passes": [{"name": p.name, "seconds": p.seconds} for p in time.slowest_passes[:MAX_ROWS]] if time else [],
        "instructions": made.total(),
        "lines": [{"place": place, "instructions": n} for place, n in made.most_common(MAX_ROWS) if place],
    }

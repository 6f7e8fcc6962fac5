"""`hloprobe profile` on what needs no compile: a run, or a dump of optimized HLO."""

import shlex
from pathlib import Path

from hloprobe.analysis.dumps import add_profile, open_modules
from hloprobe.analysis.profile.breakdown import Breakdown
from hloprobe.api.inspecting import Input
from hloprobe.dump.folder import FINAL
from hloprobe.dump.profile import is_trace, read_events
from hloprobe.errors import HloprobeError
from hloprobe.report.profile_documents import profile_document
from hloprobe.report.rows import Row


def of_dump(given: Input, trace: Path | None) -> Breakdown | None:
    """None for a workload, or for HLO that has yet to be optimized."""
    if is_trace(Path(given.path)) and not trace:
        raise HloprobeError(f"{given.path} is a trace. Give its HLO too: hloprobe profile DUMP --profile {given.path}")
    try:
        opened = None if given.needs_compiling else open_modules(given.path, module=given.module)
    except HloprobeError:
        if trace:
            raise
        return None  # It may be a proto or StableHLO; if not, running it says what is wrong.
    if opened:
        opened.entries = [entry for entry in opened.entries if entry.stage.name == FINAL]
    if not (opened and opened.entries):
        if trace:
            raise HloprobeError("--profile goes with a dump of optimized HLO. A workload is traced for you.")
        return None
    if trace:
        add_profile(opened, read_events(trace), str(trace))
        opened.entries = [entry for entry in opened.entries if entry.program.times]
    return Breakdown(opened)


def dump_document(breakdown: Breakdown) -> Row:
    opened = breakdown.opened
    warnings = [f"Not loaded: {problem}" for problem in opened.problems]
    if not breakdown.is_measured:
        warnings.append(
            "Nothing was timed. Add --profile TRACE, from jax.profiler.trace in the process that dumped it."
        )
    if breakdown.largest is None:
        warnings.append("There are no figures for memory, since the dump has no *buffer-assignment.txt beside its HLO.")
    return profile_document(breakdown) | {
        "modules": [entry.name for entry in opened.entries],
        "next": f"hloprobe show {shlex.quote(opened.label)}",
        "warnings": warnings,
    }

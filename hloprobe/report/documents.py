"""The JSON documents of the commands. docs/json.md lists their fields."""

from collections import Counter
from dataclasses import asdict

from hloprobe.analysis.dumps import DumpDiff, Entry, Opened
from hloprobe.analysis.estimates import estimate
from hloprobe.analysis.passes.timeline import is_pass, timeline
from hloprobe.analysis.repair import edits as source_edits
from hloprobe.analysis.repair.fixes import Fix, cut_warning, patch_holds, recommend
from hloprobe.analysis.study import Comparison, Study
from hloprobe.analysis.verdicts import objectives
from hloprobe.analysis.verdicts.outcomes import Outcome, spread
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.dump.profile import KernelTimes
from hloprobe.report import rows, sentences
from hloprobe.report.rows import Row
from hloprobe.run.records import BASELINE, PATCHED


def run_document(study: Study) -> Row:
    document = fix_document(study) if study.run.header.kind == "fix" else sweep_document(study)
    options = study.run.header.options
    if options.search:
        found = objectives.best(study)
        document["best"] = found and {
            "setting": found.outcome.name,
            "disabled": list(found.outcome.setting.disabled),
            "flags": list(found.outcome.setting.flags),
            "objective": options.objective,
            "gain": found.gain,
            "interval": found.interval and list(found.interval),
        }
        document["combinations_tried"] = sum(
            objectives.parts(s) > 1 and s.name in study.run.results for s in study.run.header.settings
        )
    if options.explain_outputs:
        document["output_changes"] = [
            {
                "disabled": list(c.outcome.setting.disabled),
                "detail": c.outcome.message,
                "ops": c.ops,
                "source": c.source,
            }
            for c in objectives.output_changes(study)
        ]
    return document


def sweep_document(study: Study) -> Row:
    run, baseline, environment = study.run, study.baseline, study.environment
    return {
        "run": str(run.path),
        "complete": run.header.complete,
        "summary": " ".join(sentences.headline(study)),
        "environment": environment and asdict(environment),
        "modules": [record.name for record in study.records(BASELINE)] if baseline else [],
        "baseline": {"ms": baseline and baseline.ms, **(_costs(study, baseline) if baseline else {})},
        "settings": [setting_row(study, outcome) for outcome in study.ranked],
        "culprits": [rows.culprit_row(culprit) for culprit in study.culprits],
        "noise": spread(run),
        "warnings": sentences.warnings(study),
    }


def setting_row(study: Study, outcome: Outcome) -> Row:
    setting, result, timing = outcome.setting, outcome.result, outcome.timing
    changes = changes_of(study, outcome)
    baseline_ms = study.baseline and study.baseline.ms
    explained = [change["after_ms"] - change["before_ms"] for change in changes if change["before_ms"] is not None]
    has_account = outcome.ms and baseline_ms and len(explained) == len(changes)
    return {
        "name": setting.name,
        "disabled": list(setting.disabled),
        "flags": list(setting.flags),
        "verdict": outcome.verdict.value,
        "speedup": outcome.speedup,
        "interval": list(outcome.interval) if outcome.interval else None,
        "ms": outcome.ms,
        "rounds": timing.rounds if timing else 0,
        "same_program_as": outcome.timed_as if outcome.timed_as != setting.name else None,
        "output_error": result.outputs.error if result and result.outputs else None,
        "message": " ".join(filter(None, [outcome.message, cut_warning(study, outcome)])),
        **_costs(study, outcome),
        "changes": changes,
        "remainder_ms": (outcome.ms or 0) - (baseline_ms or 0) - sum(explained) if has_account else None,
    }


def changes_of(study: Study, outcome: Outcome) -> list[Row]:
    if outcome.verdict is Verdict.IDENTICAL or not study.records(outcome.name):
        return []
    return [row for comparison in study.comparisons(outcome.name) for row in rows.change_rows(comparison)]


def _costs(study: Study, outcome: Outcome) -> Row:
    result = outcome.result
    shown = BASELINE if outcome.verdict is Verdict.IDENTICAL else outcome.timed_as or outcome.name
    programs = [program for _, program in study.programs(shown)] if study.records(outcome.name) else []
    return {
        "compile_seconds": result and result.compile_seconds,
        "temp_bytes": result and result.temp_bytes,
        "page_faults": outcome.faults,
        "profiled_ms": study.profiled_ms(shown) if outcome.ms else None,
        "hlo": asdict(study.signals(shown)) if programs else None,
        "xla_estimate": rows.estimate_row(estimate(k for program in programs for k in program.kernels)),
    }


def fix_document(study: Study) -> Row:
    advice, run = recommend(study), study.run
    document: Row = {
        **sweep_document(study),
        "speedup": 1.0,
        "interval": None,
        "fixes": [],
        "disabled": [],
        "flags": [],
    }
    document |= {"patch": None, "patched_speedup": None}
    if advice is None:
        return document
    holds = patch_holds(study, advice)
    return document | {
        "speedup": advice.outcome.speedup,
        "interval": list(advice.outcome.interval or ()),
        "fixes": [_fix_row(fix) for fix in advice.fixes],
        "disabled": list(advice.outcome.setting.disabled),
        "flags": list(advice.outcome.setting.flags),
        "patch": source_edits.unified_diff(advice.patched_files, run.sources, run.header.directory) or None
        if holds is not False
        else None,
        "patched_speedup": study.outcomes[PATCHED].speedup if holds is not None else None,
        "advice": sentences.advice(study, advice),
    }


def _fix_row(fix: Fix) -> Row:
    alone = fix.alone
    return {
        "kind": "cut" if fix.cut else "flag",
        "module": fix.module,
        "source": fix.source,
        "kernels": fix.kernels,
        "value": fix.edit and fix.edit.value,
        "where": fix.edit and fix.edit.where,
        "speedup": alone and alone.speedup,
        "interval": list(alone.interval) if alone and alone.interval else None,
    }


def show_document(opened: Opened) -> Row:
    return {"modules": [module_row(entry) for entry in opened.entries], "errors": opened.problems}


def module_row(entry: Entry, with_kernels: bool = True) -> Row:
    program = entry.program
    row = {
        "name": entry.name,
        "number": entry.dumped.number,
        "stage": entry.stage.name,
        "path": str(entry.stage.path),
        "instructions": program.module.instruction_count,
        "fusions": program.module.fusion_count,
        "ms": rows.milliseconds(program, program.kernels) if program.times else None,
        "xla_estimate": rows.estimate_row(estimate(program.kernels)),
    }
    return row | (
        {"kernels": [rows.kernel_row(program, k) for k in rows.costliest_first(program)]} if with_kernels else {}
    )


def trace_document(times: list[KernelTimes]) -> Row:
    """A trace without its HLO has no counts of instructions."""
    modules = [
        {
            "name": own.module,
            "device": own.device,
            "calls": own.calls,
            "instructions": None,
            "fusions": None,
            "ms": own.total * 1e3,
            "kernels": [
                {"name": name, "ms": seconds * 1e3}
                for name, seconds in sorted(own.kernels.items(), key=lambda item: -item[1])
            ],
        }
        for own in sorted(times, key=lambda own: -own.total * own.calls)
    ]
    return {"modules": modules, "errors": []}


def diff_document(found: DumpDiff) -> Row:
    changes = [row for comparison in found.comparisons for row in rows.change_rows(comparison)]
    return {
        "before": found.before.label,
        "after": found.after.label,
        "summary": " ".join(sentences.diff_headline(found)),
        "modules": [_compared(comparison.module, comparison) for comparison in found.comparisons],
        "only_before": [entry.name for entry in found.only_before],
        "only_after": [entry.name for entry in found.only_after],
        "changes": changes,
        "culprits": [rows.culprit_row(culprit) for culprit in found.culprits],
        "errors": found.before.problems + found.after.problems,
    }


def _compared(name: str, comparison: Comparison) -> Row:
    row: Row = {"name": name, "unchanged": len(comparison.diff.unchanged), "changes": len(comparison.diff.changes)}
    for label, side in (("before", comparison.diff.before), ("after", comparison.diff.after)):
        program = side.program
        row[label] = {
            "kernels": len(program.kernels),
            "ms": rows.milliseconds(program, program.kernels) if program.times else None,
            "xla_estimate": rows.estimate_row(estimate(program.kernels)),
        }
    return row


def run_passes(study: Study) -> list[Row]:
    """What the compiler's log says that it ran."""
    result = study.run.results.get(BASELINE)
    return [
        {"name": p.name, "changed": bool(p.changed), "runs": p.runs, "seconds": p.seconds}
        for p in (result.passes if result else ())
        if not p.pipeline
    ]


def timeline_rows(entries: list[Entry], problems: list[str]) -> list[Row]:
    return [
        {"module": entry.name, "module_number": entry.dumped.number, **asdict(step)}
        for entry in entries
        for step in timeline(entry.dumped, problems)
    ]


def dump_passes(steps: list[Row]) -> list[Row]:
    """What a dump shows: only the passes that it was written after."""
    own = [row for row in steps if is_pass(row["name"])]
    runs, changed = Counter(row["name"] for row in own), {row["name"] for row in own if row["changed"]}
    return [
        {"name": name, "changed": name in changed, "runs": number, "seconds": None} for name, number in runs.items()
    ]

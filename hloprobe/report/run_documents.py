"""The JSON of `sweep`, `compare` and `fix`. docs/json.md lists the fields."""

import shlex
from dataclasses import asdict

from hloprobe.analysis.answer import Answer, Step
from hloprobe.analysis.dump_diff import paired
from hloprobe.analysis.dumps import open_baseline, open_setting
from hloprobe.analysis.estimates import estimate
from hloprobe.analysis.repair import naming, patch_files
from hloprobe.analysis.repair.effect import cut_warning
from hloprobe.analysis.repair.fixes import Fix
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.coverage import Standing
from hloprobe.analysis.verdicts.outcomes import Outcome, spread
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.report import profile_documents, rows
from hloprobe.report.advice import advice, withdrawals
from hloprobe.report.headline import combinations_tried, headline, next_command, remainders
from hloprobe.report.memory_growth import growth_row
from hloprobe.report.numerics import numerics_fields
from hloprobe.report.rows import Row
from hloprobe.report.warnings import warnings
from hloprobe.run.records import BASELINE

HOTTEST_LINES = 3


def run_document(answer: Answer) -> Row:
    study, run = answer.study, answer.study.run
    baseline, environment = study.baseline, study.environment
    document: Row = {
        "run": str(run.path),
        "complete": run.header.complete,
        "summary": " ".join(headline(answer) + remainders(answer) + withdrawals(answer)),
        "clock": baseline.clock.value if baseline and baseline.ms else None,
        "max_gain": answer.max_gain,
        "next": next_command(answer),
        "environment": environment and asdict(environment),
        "modules": [record.name for record in study.records(BASELINE)] if baseline else [],
        "baseline": {"ms": study.baseline_ms, **(_costs(study, baseline) if baseline else {})},
        "settings": [_setting_row(study, standing) for standing in answer.standings],
        "culprits": [rows.culprit_row(culprit) for culprit in answer.culprits],
        "noise": spread(run),
        "warnings": warnings(answer),
    }
    if run.header.kind == "profile":
        document |= run_profile_document(answer)
    if answer.points_nowhere and (breakdown := answer.breakdown):
        document["lines"] = profile_documents.total_rows(breakdown, breakdown.lines[:HOTTEST_LINES], "place")
        document["scopes"] = profile_documents.total_rows(breakdown, breakdown.by_scope[:HOTTEST_LINES])
        document["findings"] = list(map(profile_documents.finding_row, breakdown.findings))
    if run.header.kind == "numerics" or run.numerics.examinations:
        document |= numerics_fields(answer)
    if run.header.has_run("compare"):
        document["memory_changes"] = _memory_changes(study)
    if found := run.header.bisection:
        undoing = [_setting_summary(outcome) for outcome in answer.undoing or ()]
        document["bisect"] = {key: list(v) if isinstance(v, tuple) else v for key, v in asdict(found).items()}
        document["bisect"]["undone_by"] = undoing
    if run.header.has_run("fix"):
        document |= _fix_fields(answer)
        document["candidates"] = [
            {"source": c.source, "reason": c.reason, "cut": naming.label_of(c.cuts)} for c in answer.candidates
        ]
    if run.header.options.search:
        document |= {"best": _best_row(answer), "combinations_tried": combinations_tried(answer)}
    if answer.output_changes is not None:
        document["output_changes"] = [
            {
                "disabled": list(c.outcome.setting.disabled),
                "detail": c.outcome.message,
                "ops": c.ops,
                "source": c.source,
            }
            for c in answer.output_changes
        ]
    return document


def run_profile_document(answer: Answer) -> Row:
    """The baseline's profile, whichever command measured it."""
    run, breakdown = answer.study.run, answer.breakdown
    said, step = warnings(answer), next_command(answer)
    if breakdown and breakdown.largest is None:
        said.append("There are no figures for memory, since this run has no buffer assignment. Profile its workload.")
    if run.header.kind != "profile" and answer.next_step is Step.SEE_KERNELS:
        step = f"hloprobe show {shlex.quote(str(run.path))}"
    fields = profile_documents.profile_document(breakdown) if breakdown else {}
    return {"run": str(run.path), **fields, "next": step, "warnings": said}


def patch(answer: Answer) -> bytes:
    """For `git apply`. It is empty if there is none."""
    run, files = answer.study.run, answer.fix.patched_files if answer.fix else {}
    return patch_files.patch(run, files) if files else b""


def _setting_summary(outcome: Outcome) -> Row:
    setting = outcome.setting
    figures = {"speedup": outcome.speedup, "interval": list(outcome.interval or ()), "ms": outcome.ms}
    return {"name": setting.name, "disabled": list(setting.disabled), "flags": list(setting.flags), **figures}


def _memory_changes(study: Study) -> list[Row]:
    others = (open_setting(study, outcome.name) for outcome in study.ranked if study.records(outcome.name))
    pairs = (pair for other in others for pair in paired(open_baseline(study), other))
    return [row for before, after in pairs if before and after and (row := growth_row(before, after))]


def _setting_row(study: Study, standing: Standing) -> Row:
    outcome = standing.outcome
    setting, result, timing = outcome.setting, outcome.result, outcome.timing
    changes = _changes(study, outcome)
    explained = [change["after_ms"] - change["before_ms"] for change in changes if change["before_ms"] is not None]
    has_account = outcome.ms and study.baseline_ms and len(explained) == len(changes)
    return {
        "name": setting.name,
        "disabled": list(setting.disabled),
        "flags": list(setting.flags),
        "verdict": outcome.verdict.value,
        "status": standing.coverage.value,
        "speedup": outcome.speedup,
        "interval": list(outcome.interval) if outcome.interval else None,
        "max_gain": standing.max_gain,
        "clock": outcome.clock.value if outcome.speedup else None,
        "ms": outcome.ms,
        "rounds": timing.rounds if timing else 0,
        "same_program_as": outcome.timed_as if outcome.timed_as != setting.name else None,
        "output_error": result.outputs.error if result and result.outputs else None,
        "message": " ".join(filter(None, [outcome.message, cut_warning(study, outcome)])),
        **_costs(study, outcome),
        "changes": changes,
        "remainder_ms": (outcome.ms or 0) - (study.baseline_ms or 0) - sum(explained) if has_account else None,
    }


def _changes(study: Study, outcome: Outcome) -> list[Row]:
    if outcome.verdict is Verdict.IDENTICAL or not study.records(outcome.name):
        return []
    return [row for comparison in study.comparisons(outcome.name) for row in rows.change_rows(comparison)]


def _costs(study: Study, outcome: Outcome) -> Row:
    result = outcome.result
    shown = BASELINE if outcome.verdict is Verdict.IDENTICAL else outcome.timed_as or outcome.name
    programs = [study.untimed(shown, record) for record in study.records(shown)] if study.records(outcome.name) else []
    return {
        "device_ms": outcome.device_ms,
        "compile_seconds": result and result.compile_seconds,
        "compile_cpu_seconds": result and result.compile_cpu_seconds,
        "temp_bytes": result and result.temp_bytes,
        "page_faults": outcome.faults,
        "profiled_ms": study.profiled_ms(shown) if outcome.ms else None,
        "hlo": asdict(study.signals(shown)) if programs else None,
        "xla_estimate": rows.estimate_row(estimate(k for program in programs for k in program.kernels)),
    }


def _fix_fields(answer: Answer) -> Row:
    if (fix := answer.fix) is None:
        nothing: Row = {"speedup": 1.0, "interval": None, "fixes": [], "disabled": [], "flags": []}
        return nothing | {"patch": None, "patched_speedup": None}
    return {
        "speedup": fix.promised.speedup,
        "interval": list(fix.promised.interval or ()),
        "fixes": [_fix_row(one) for one in fix.fixes],
        "disabled": list(fix.outcome.setting.disabled),
        "flags": list(fix.outcome.setting.flags),
        "patch": patch(answer).decode(errors="replace") or None,
        "patched_speedup": fix.patched and fix.patched.speedup,
        "advice": advice(answer.study, fix),
    }


def _fix_row(fix: Fix) -> Row:
    alone = fix.alone
    return {
        "kind": "cut" if fix.cut else "donate" if alone and alone.setting.recipe.donated else "flag",
        "module": fix.module,
        "source": fix.source,
        "kernels": fix.kernels,
        "value": " and ".join(edit.value for edit in fix.edits) or None,
        "where": " and ".join(dict.fromkeys(edit.where for edit in fix.edits)) or None,
        "cut": fix.cut and naming.label_of([fix.cut]),
        "speedup": alone and alone.speedup,
        "interval": list(alone.interval) if alone and alone.interval else None,
    }


def _best_row(answer: Answer) -> Row | None:
    if (best := answer.best_searched) is None:
        return None
    return {
        "setting": best.outcome.name,
        "disabled": list(best.outcome.setting.disabled),
        "flags": list(best.outcome.setting.flags),
        "objective": best.objective.value,
        "gain": best.factor,
        "interval": best.interval and list(best.interval),
    }

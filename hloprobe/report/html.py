"""The report: one file that works offline, and with scripts off."""

import base64
import hashlib
import math
import re
import shlex
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup, escape

from hloprobe.analysis import wording
from hloprobe.analysis.answer import Answer
from hloprobe.analysis.diff.changes import Comparison
from hloprobe.analysis.dumps import DumpDiff, Entry
from hloprobe.analysis.passes.reasons import reasons
from hloprobe.analysis.program import Program
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.coverage import Coverage
from hloprobe.hlo.kernels import Kernel
from hloprobe.report import documents, exhibits, phrases, plots, rows, terminal_dumps
from hloprobe.report.advice import withdrawals
from hloprobe.report.exhibits import Sources
from hloprobe.report.headline import findings, headline, remainders
from hloprobe.report.profile_views import profile_view
from hloprobe.report.rows import Row
from hloprobe.report.terminal_runs import source_line
from hloprobe.report.text import clipped, harmless
from hloprobe.run.records import BASELINE

MAX_EXHIBITS, MAX_PLOTS, MAX_CHANGE_ROWS, MAX_REASONS = 6, 16, 300, 500
# With these, the page of a very large module stays under 10 MB and opens at once.
MAX_KERNEL_ROWS, MAX_TIMELINE_BYTES = 30_000, 2_000_000


def run_page(answer: Answer, document: Row, with_source: bool = True) -> str:
    """`document` is this answer's."""
    study, run, header = answer.study, answer.study.run, answer.study.run.header
    sources = Sources(run.sources if with_source else {}, header.directory)
    needed = [standing.outcome.name for standing in answer.cannot_be_disabled]
    shown = [
        {
            **row,
            "said": phrases.verdict(standing, header.options.min_effect),
            "other_clock": phrases.other_clock(study, standing.outcome),
            "clocks_differ": standing.outcome.clocks_differ,
        }
        for standing, row in zip(answer.standings, document["settings"], strict=True)
        if standing.coverage is not Coverage.IDENTICAL and row["name"] not in needed
    ]
    samples = round_ratios(study)
    entries = answer.breakdown.opened.entries if answer.breakdown else []
    compared = [row["name"] for row in shown if row["changes"] and not row["same_program_as"]]
    groups = phrases.distinct(answer.culprits)[:MAX_EXHIBITS]
    shows = [exhibits.of_culprit(c, (BASELINE, _label(study, c.setting)), sources, also) for c, also in groups]
    for name in compared[:3] if header.compile_only else ():
        shows += _change_exhibits(study.comparisons(name), (BASELINE, _label(study, name)), sources, 2)
    kernels = [(BASELINE, entry.program, kernel) for entry in entries for kernel in rows.costliest_first(entry.program)]
    kernels += [
        (name, c.diff.after.program, k)
        for name in compared
        for c in study.comparisons(name)
        for ch in c.diff.changes
        for k in ch.after
    ]
    return _render(
        "run.html",
        title=f"hloprobe {header.kind}: {wording.some(document['modules'], 2) or 'unfinished'}",
        opening=phrases.opening(study),
        headline=headline(answer) + remainders(answer) + withdrawals(answer) + findings(answer),
        document=document,
        header=header,
        study=study,
        has_overview=bool(answer.standings),
        profile=answer.breakdown and profile_view(answer.breakdown, sources),
        settings=shown,
        identical=[row for row in document["settings"] if row["verdict"] == "identical"],
        needed=[row for row in document["settings"] if row["name"] in needed],
        time_titles=phrases.time_titles(study),
        samples=samples,
        plot=Markup(plots.svg(plots.speedups(shown, samples, header.options.min_effect))) if samples else None,
        accounts=[_account(document, row, at < MAX_PLOTS) for at, row in enumerate(r for r in shown if r["hlo"])],
        exhibits=shows,
        with_source=with_source,
        code_at=lambda place: source_line(study, place) if with_source else "",
        reasons=[reason for entry in entries for reason in reasons(entry)][:MAX_REASONS] if header.compile_only else [],
        command=shlex.join(header.command),
        **_kernels(kernels),
        **_timeline(entries),
        passes=documents.run_passes(study),
    )


def diff_page(found: DumpDiff, command: list[str]) -> str:
    document, labels = documents.diff_document(found), (found.before.label, found.after.label)
    short = tuple(label.rstrip("/").rpartition("/")[2] for label in labels)
    labels = (short[0], short[1]) if short[0] != short[1] else labels
    no_source = Sources({}, "")
    shows = [exhibits.of_culprit(culprit, labels, no_source, []) for culprit in found.culprits[:MAX_EXHIBITS]]
    accounts: list[Row] = []
    at = 0
    for module in document["modules"]:
        changes, at = document["changes"][at : at + module["changes"]], at + module["changes"]
        before, after = module["before"]["ms"], module["after"]["ms"]
        if changes:
            plot = (
                plots.waterfall((labels[0], before), changes, (labels[1], after))
                if before and after and len(accounts) < MAX_PLOTS
                else None
            )
            accounts.append({"name": module["name"], "changes": changes, "plot": plot and Markup(plots.svg(plot))})
    programs = [c.diff.before.program for c in found.comparisons]
    kernels = [(labels[0], program, k) for program in programs for k in rows.costliest_first(program)]
    kernels += [
        (labels[1], c.diff.after.program, k) for c in found.comparisons for ch in c.diff.changes for k in ch.after
    ]
    return _render(
        "diff.html",
        title=f"hloprobe diff: {labels[0]} → {labels[1]}",
        headline=documents.diff_headline(found),
        document=document,
        has_overview=True,
        profile=None,
        accounts=accounts,
        exhibits=shows or _change_exhibits(found.comparisons, labels, no_source, MAX_EXHIBITS),
        command=shlex.join(command),
        **_kernels(kernels),
        **_timeline([entry for entry in found.after.entries if len(entry.dumped.stages) > 2]),
    )


def fragment(headline: Iterable[str], tables: Iterable[tuple[list[str], list[list[Any]]]]) -> str:
    """For a notebook's cell."""
    return _environment().get_template("fragment.html").render(headline=list(headline), tables=list(tables))


def round_ratios(study: Study) -> dict[str, list[float]]:
    return {o.name: [math.exp(ratio) for ratio in o.log_ratios] for o in study.ranked if o.log_ratios}


def _account(document: Row, row: Row, with_plot: bool) -> Row:
    has_times = row["remainder_ms"] is not None and with_plot and not row["same_program_as"] and row["changes"]
    plot = plots.setting_waterfall(document["baseline"], row) if has_times else None
    return {**row, "plot": plot and Markup(plots.svg(plot))}


def _change_exhibits(comparisons: list[Comparison], labels: tuple[str, str], sources: Sources, most: int) -> list[Row]:
    """The weightiest change of each module, then the second of each, and so on."""
    ranked = [(rank, c, change) for c in comparisons for rank, change in enumerate(rows.ranked_changes(c)[:most])]
    return [
        exhibits.of_change(c, change, labels, sources)
        for _, c, change in sorted(ranked, key=lambda item: item[0])[:most]
    ]


def _kernels(kernels: list[tuple[str, Program, Kernel]]) -> Row:
    """Written here and not in the template, which takes several times as long over thousands of rows."""
    lines = []
    for side, program, kernel in kernels[:MAX_KERNEL_ROWS]:
        row = rows.kernel_row(program, kernel)
        cost = wording.duration(row["ms"]) if row["ms"] is not None else ""
        texts = (
            side,
            row["name"],
            row["kind"],
            rows.ops_text(row["ops"]),
            row["shape"],
            wording.lines_text(row["source"], 3),
        )
        cells = "".join(f"<td>{escape(clipped(harmless(text), 60))}" for text in texts)
        lines.append(
            f"<tr>{cells}<td>{wording.size(row['bytes_written'])}<td>{cost}<td>{terminal_dumps.xla_estimate(row)}"
        )
    return {"kernel_rows": Markup("\n".join(lines)), "kernel_count": len(kernels), "kernels_shown": len(lines)}


def _timeline(entries: list[Entry]) -> Row:
    """Every stage would have to be parsed, so a very large dump's timeline is left to `hloprobe passes`."""
    large = sum(stage.path.stat().st_size for entry in entries for stage in entry.dumped.stages) > MAX_TIMELINE_BYTES
    return {"timeline": [] if large else documents.timeline_rows(entries, []), "timeline_too_large": large}


def _label(study: Study, name: str) -> str:
    setting = study.run.setting(name)
    return f"without {phrases.label(setting)}" if setting.is_ablation else name


def _render(template: str, **context: Any) -> str:
    folder = resources.files("hloprobe.report") / "templates"
    style, script = ((folder / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        _environment()
        .get_template(template)
        .render(style=Markup(style), script=Markup(script), script_hash=digest, **context)
    )


def _code_spans(text: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hloprobe.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        name: getattr(wording, name) for name in ("duration", "ratio", "size", "some", "figure", "lines_text", "amount")
    }
    environment.filters |= {"code": _code_spans, "estimate": rows.estimate_text, "counted": wording.count}
    environment.globals |= {"max_changes": MAX_CHANGE_ROWS}
    return environment

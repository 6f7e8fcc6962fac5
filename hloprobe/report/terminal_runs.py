"""What `sweep`, `compare` and `fix` print."""

import shlex
from collections import Counter
from functools import partial

from hloprobe import policy
from hloprobe.analysis.answer import Answer
from hloprobe.analysis.blame.culprits import Culprit
from hloprobe.analysis.diff.changes import Kind
from hloprobe.analysis.program import short_path
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.coverage import Coverage, Standing
from hloprobe.analysis.verdicts.statistics import Verdict
from hloprobe.analysis.wording import amount, count, duration, lines_text, ratio, size, some
from hloprobe.report import phrases, terminal_numerics, terminal_profile
from hloprobe.report.advice import withdrawals
from hloprobe.report.headline import findings, headline, remainders
from hloprobe.report.memory_growth import growth_text
from hloprobe.report.rows import Row, costliest_first, estimate_text
from hloprobe.report.text import clipped, indented, joined, table
from hloprobe.run.records import BASELINE

MAX_CULPRITS, MAX_NAMES = 5, 8
# A setting, and its row of the JSON.
Line = tuple[Standing, Row]


def run_text(answer: Answer, document: Row) -> list[str]:
    """Paragraphs, from the table down to the next step. `document` is this answer's."""
    study = answer.study
    if study.run.header.kind == "profile":
        return profile_run_text(answer, document)
    if study.run.header.kind == "numerics":
        body = terminal_numerics.numerics_text(headline(answer), document, partial(source_line, study))
        return joined([*body, notes(document["warnings"])[1:], [f"Next:   {document['next']}"]])
    groups = phrases.distinct(answer.culprits)
    paragraphs = [
        [phrases.opening(study)],
        *_settings(answer, document),
        _scaling(study),
        headline(answer, with_culprit=False),
        *(culprit_text(culprit, also, study) for culprit, also in groups[:MAX_CULPRITS]),
        [f"The report has {count(len(groups) - MAX_CULPRITS, 'more culprit')}."] if len(groups) > MAX_CULPRITS else [],
        remainders(answer),
        _what_changed(study, document),
        *map(growth_text, document.get("memory_changes", ())),
        _fix(answer, document),
        *_where_the_time_goes(study, document),
        findings(answer),
        notes(document["warnings"])[1:],
        [
            *([f"Patch:  {study.run.path / 'fix.patch'}"] if document.get("patch") else []),
            f"Next:   {document['next']}",
        ],
    ]
    return joined(paragraphs)


def profile_run_text(answer: Answer, document: Row) -> list[str]:
    study = answer.study
    body = terminal_profile.profile_text(document, partial(source_line, study)) if answer.breakdown else []
    return joined([[phrases.opening(study)], *body, notes(document["warnings"])[1:], [f"Next:   {document['next']}"]])


def _what_changed(study: Study, document: Row) -> list[str]:
    """For two programs, whose lines are the point of comparing them."""
    changes = document["settings"][0]["changes"] if study.run.header.other_source and document["settings"] else []
    body = [
        [
            clipped(c["description"], 70),
            *(duration(c[key]) if c[key] else "" for key in ("before_ms", "after_ms")),
            lines_text(c["source"], 4),
        ]
        for c in changes[:MAX_CULPRITS]
    ]
    rest = [f"and {count(len(changes) - MAX_CULPRITS, 'smaller change')}"] if len(changes) > MAX_CULPRITS else []
    return (
        table(["kernels that changed", "before", "after", "lines"], body, right=["before", "after"]) + rest
        if body
        else []
    )


def _where_the_time_goes(study: Study, document: Row) -> list[list[str]]:
    hottest = [
        line for line in document.get("lines", ()) if line["ms"] and line["share"] >= terminal_profile.LEAST_SHARE
    ]
    table = terminal_profile.lines_table(hottest, partial(source_line, study)) if hottest else []
    layers = [f"By scope: {terminal_profile.parts(document['scopes'])}"] if len(document.get("scopes", ())) > 1 else []
    return [
        table and ["The hottest lines:", *table, *layers],
        *terminal_profile.findings_text(document.get("findings", [])),
    ]


def _settings(answer: Answer, document: Row) -> list[list[str]]:
    """The table with a line for each kind of setting that has no row; then a paragraph for each message."""
    run = answer.study.run
    lines = list(zip(answer.standings, document["settings"], strict=True))
    pending = [standing for standing in answer.having(Coverage.NOT_RUN) if standing.outcome.is_pending]
    folded = {
        "identical to the baseline, so not timed": answer.having(Coverage.IDENTICAL),
        "change too little to gain, so not timed": answer.having(Coverage.BOUNDED),
        "cannot be disabled": answer.cannot_be_disabled,
        "compiled, and not timed": [standing for standing in pending if standing.outcome.result],
        "not run": [standing for standing in pending if not standing.outcome.result],
    }
    hidden = {standing.outcome.name for standings in folded.values() for standing in standings}
    shown = [(standing, row) for standing, row in lines if row["name"] not in hidden]
    if run.header.kind == "fix" and answer.fix:  # Passes that were only screened have no verdict to show.
        named = {gain.outcome.name for gain in answer.other_gains} | {answer.fix.outcome.name, answer.fix.promised.name}
        shown = [
            (s, row)
            for s, row in shown
            if s.outcome.setting.cuts or s.outcome.verdict is Verdict.FASTER or row["name"] in named
        ]
    text = []
    if shown:
        text = _estimates(document, shown) if run.header.compile_only else _timings(answer, document, shown)
    for title, standings in folded.items():
        if standings:
            text.append(f"{title}: {_names(standings, are_passes=standings is folded['cannot be disabled'])}")
    if log := next(filter(None, (run.kept_log(s.outcome.name) for s in answer.having(Coverage.FAILED))), None):
        text.append(f"logs of what failed: {log.parent.parent / '*' / log.name}")
    explained = shown + [line for line in lines if line[0].coverage is Coverage.IDENTICAL]
    return [
        text + _legend(shown),
        *(
            _message(phrases.title(s.outcome.setting), row)
            for s, row in explained
            if row["message"]
            and (
                s.outcome.verdict is not Verdict.INCONCLUSIVE
                or s.outcome.clocks_differ
                or s.outcome.accuracy
                or not s.could_be_advice
            )
        ),
    ]


def _names(standings: list[Standing], are_passes: bool) -> str:
    settings = [standing.outcome.setting for standing in standings]
    if all(setting.is_ablation for setting in settings):
        return ("" if are_passes else "without ") + some(list(map(phrases.label, settings)), MAX_NAMES)
    return some(list(map(phrases.title, settings)), MAX_NAMES)


def _legend(shown: list[Line]) -> list[str]:
    """The table's own terms."""
    used = {
        phrases.INTERVAL: any(row["interval"] for _, row in shown),
        phrases.CUT: any(standing.outcome.setting.cuts for standing, _ in shown),
        phrases.EMITTER: any(row["interval"] and Kind.EMITTER in dict(_kinds(row)[:2]) for _, row in shown),
    }
    return [sentence for sentence, is_used in used.items() if is_used]


def _kinds(row: Row) -> list[tuple[str, int]]:
    return Counter(change["kind"] for change in row["changes"]).most_common()


def _message(title: str, row: Row) -> list[str]:
    first, *rest = row["message"].splitlines()
    return [f"{title}: {clipped(first, 500)}", *indented("\n".join(clipped(line, 200) for line in rest[-3:]))]


def _fix(answer: Answer, document: Row) -> list[str]:
    header = answer.study.run.header
    if header.kind != "fix":
        return []
    if header.compile_only:
        listed = [
            f"  --cut {shlex.quote(row['cut'])}   {row['reason']}" for row in document["candidates"][:MAX_CULPRITS]
        ]
        return ["Cuts to try on the device, most promising first by an estimate:", *listed] if listed else []
    tried = phrases.searched(answer.study)
    if answer.fix:
        advice = [f"  {line}" for paragraph in document["advice"] for line in paragraph.split("\n")]
        return [f"Fix: {phrases.speedup(answer.fix.promised)} faster", *advice, *withdrawals(answer), f"{tried}."]
    if answer.withdrawn:
        return [*withdrawals(answer), f"{tried}."]
    if answer.other_gains:
        return [f"Nothing was confirmed to make it run faster. {tried}."]
    return [f"No fix. {tried}, and none was confirmed to make it faster."]


def culprit_text(culprit: Culprit, also: list[str], study: Study | None = None) -> list[str]:
    against = f"in {culprit.setting}"
    if study:
        setting = study.run.setting(culprit.setting)
        against = (
            f"{'without' if setting.is_ablation else 'with'} `{phrases.label(setting)}`"
            if culprit.slower_is_before
            else "in the baseline"
        )
    names = some(culprit.kernels) + (f" in {culprit.module}" if not study or len(study.records(BASELINE)) > 1 else "")
    lines = [
        f"Regressed: {names}, {duration(culprit.ms)} against {duration(culprit.counterpart_ms)} {against}",
        f"  {culprit.explanation}",
    ]
    lines += [f"  {place}   {source_line(study, place) if study else ''}".rstrip() for place in culprit.source[:3]]
    if layers := [layer for layer in culprit.layers if layer not in culprit.source]:
        lines.append(f"  In: {some(layers, 3)}")
    if culprit.outputs_differ:
        lines.append("  That setting changes the outputs, so the faster side may be doing less.")
    if also:
        lines.append(f"  Also exposed by: {some(also, 3)}")
    return [*lines, f"  {phrases.evidence(culprit)}"]


def source_line(study: Study, place: str) -> str:
    file, _, number = place.rpartition(":")
    texts = (text for name, text in study.run.sources.items() if short_path(name, study.run.header.directory) == file)
    lines = next(texts, "").split("\n")
    return clipped(lines[int(number) - 1].strip(), 100) if number.isdecimal() and 0 < int(number) <= len(lines) else ""


def notes(warnings: list[str]) -> list[str]:
    return ["", *(f"Note: {warning}" for warning in warnings)] if warnings else []


def fusion_changes(document: Row, row: Row) -> str:
    if not (row["hlo"] and document["baseline"].get("hlo")):
        return ""
    summary = some([f"{number} {kind}" for kind, number in _kinds(row)], 2) or "none changed"
    return f"{document['baseline']['hlo']['kernels']} → {row['hlo']['kernels']}: {summary}"


def _timings(answer: Answer, document: Row, lines: list[Line]) -> list[str]:
    def compiled(standing: Standing, row: Row) -> str:
        """Shown only where it is far from the baseline's, or is what the setting costs."""
        ours, base = row["compile_cpu_seconds"], document["baseline"]["compile_cpu_seconds"]
        if not (ours and base):
            return ""
        is_far = abs(ours - base) > policy.COMPILE_GAIN_SECONDS and max(ours / base, base / ours) > policy.COMPILE_GAIN
        is_shown = is_far or standing.outcome.setting.recipe.bound_arguments
        return f"{duration(base * 1e3)} → {duration(ours * 1e3)}" if is_shown else ""

    min_effect = answer.study.run.header.options.min_effect
    device, wall, speedup = phrases.time_titles(answer.study)
    body = [
        [
            clipped(phrases.title(standing.outcome.setting), 68),
            duration(row["device_ms"]) if row["device_ms"] else "",
            duration(row["ms"]) if row["ms"] else "",
            phrases.speedup(standing.outcome) + phrases.other_clock(answer.study, standing.outcome),
            phrases.verdict(standing, min_effect),
            fusion_changes(document, row),
            compiled(standing, row),
        ]
        for standing, row in lines
    ]
    header = [
        "setting",
        device,
        wall,
        speedup,
        "verdict",
        "kernels",
        "compile (processor time)",
    ]
    reasons: dict[str, list[Standing]] = {}
    for standing, _ in lines:
        reasons.setdefault(phrases.why_open(standing, min_effect), []).append(standing)
    unsettled = [f"inconclusive, as {why}: {_names(own, are_passes=False)}" for why, own in reasons.items() if why]
    return table(header, body, right=[device, wall]) + unsettled


def _estimates(document: Row, lines: list[Line]) -> list[str]:
    body = [
        [
            clipped(row["name"], 52),
            row["verdict"],
            *(
                [row["hlo"]["kernels"], row["hlo"]["fusions"], size(row["hlo"]["bytes_moved"])]
                if row["hlo"]
                else [""] * 3
            ),
            *(
                [amount(row["hlo"][key]) for key in ("op_evaluations", "recomputed_evaluations")]
                if row["hlo"]
                else [""] * 2
            ),
            size(row["temp_bytes"]) if row["temp_bytes"] is not None else "",
            estimate_text(row["xla_estimate"]) if row["hlo"] else "",
        ]
        for row in [
            {**document["baseline"], "name": BASELINE, "verdict": ""},
            *(row | {"name": phrases.title(s.outcome.setting)} for s, row in lines),
        ]
    ]
    header = [
        "setting",
        "verdict",
        "kernels",
        "fusions",
        "bytes moved",
        "ops evaluated",
        "recomputed",
        "temporaries",
        "XLA's estimate",
    ]
    return table(header, body, right=header[2:-1])


def _scaling(study: Study) -> list[str]:
    """Which kernels gain from more threads. The number of threads may change the code, so kernels go by name."""
    threaded = sorted(
        (o for o in study.ranked if o.setting.recipe.cores and o.ms), key=lambda o: o.setting.recipe.cores or 0
    )
    if not threaded:
        return []
    names = [outcome.name for outcome in threaded] + ([BASELINE] if len(threaded) == 1 else [])
    body = []
    for programs in zip(*([program for _, program in study.programs(name)] for name in names), strict=False):
        for kernel in costliest_first(programs[0])[:10]:
            times = [(program.times or {}).get(kernel.name) for program in programs]
            gain = times[0] / times[-1] if times[0] and times[-1] else None
            scales = "" if gain is None else f"{'yes' if gain > 1.25 else 'no'}, {ratio(gain)}x"
            code = "library call" if kernel.is_library else "generated"
            body.append([kernel.name, code, *(duration(t * 1e3) if t else "" for t in times), scales])
    return table(["kernel", "code", *names, "scales"], body, right=names)

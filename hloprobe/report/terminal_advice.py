"""What `lint`, `why`, `show --ops`, `check` and `doctor` print, and the text of a bug report."""

import re
from dataclasses import asdict
from typing import TYPE_CHECKING

from hloprobe.analysis.passes.why import Story
from hloprobe.analysis.study import Study
from hloprobe.analysis.verdicts.gate import Gate
from hloprobe.analysis.wording import count, duration, ratio, some
from hloprobe.report import phrases, rows
from hloprobe.report.rows import Row
from hloprobe.report.terminal_profile import findings_text
from hloprobe.report.terminal_runs import notes
from hloprobe.report.text import clipped, table
from hloprobe.run.xla_flags import without_paths

if TYPE_CHECKING:
    from hloprobe.execute.reproducing import Reproducer
    from hloprobe.execute.wrong_results import WrongResult

MAX_REASONS, MAX_CHANGES = 8, 15


def lint_text(findings: list[Row], warnings: list[str]) -> list[str]:
    lines = [line for paragraph in findings_text(findings, "WORKLOAD") for line in (*paragraph, "")]
    return [
        *lines,
        f"{count(len(findings), 'finding')}; nothing was timed." if findings else "No findings.",
        *notes(warnings),
    ]


def ops_text(modules: list[Row]) -> list[str]:
    lines: list[str] = []
    for module in modules:
        body = [[use["op"], use["count"], " ".join(use["types"]), some(use["source"], 2)] for use in module["ops"]]
        lines += [
            "",
            f"{module['name']} ({module['stage']})",
            *table(["op", "count", "types", "source"], body, right=["count"]),
        ]
        parts = [
            [own["place"] or "", clipped(own["what"], 50), rows.ops_text(own["ops"], 8)]
            for own in module["expansions"][:40]
        ]
        lines += ["", *table(["source", "expression", "turns into"], parts)] if parts else []
    return lines[1:]


def story_row(story: Story) -> Row:
    reasons = [
        {**asdict(r.decision), "op": r.op, "source": r.place, "consumer_source": list(r.consumer_places)}
        for r in story.reasons
    ]
    steps = [{"step": step.step, "pass": step.name, "state": step.what} for step in story.steps]
    return {
        "name": story.module,
        "place": story.place,
        "steps": steps,
        "neighbours": list(map(asdict, story.neighbours)),
        "reasons": reasons,
    }


def why_text(stories: list[Row]) -> list[str]:
    lines: list[str] = []
    for story in stories:
        lines += [
            "",
            f"{story['place']} in {story['name']}",
            "",
            *table(["after", "its ops"], [[s["pass"], s["state"]] for s in story["steps"]]),
        ]
        lines += [
            "",
            *(
                f"{'Fused' if n['fused'] else 'Not fused'} with its {n['role']} at {n['place']}."
                for n in story["neighbours"][:10]
            ),
        ]
        said = dict.fromkeys(
            f"  {'fused' if r['fused'] else 'not fused'}: {r['op']} ({r['source'] or r['producer']})"
            f'{" into " + some(r["consumer_source"], 2) if r["consumer_source"] else ""}: "{r["reason"]}"'
            for r in story["reasons"]
        )
        lines += (
            ["", "The compiler's own words:", *list(said)[:MAX_REASONS]]
            if said
            else ["", "The compiler gave no reasons for these ops."]
        )
    return lines[1:]


def check_markdown(gate: Gate, changes: list[Row]) -> list[str]:
    lines = [f"### hloprobe check: {'failed' if gate.failures or gate.unchecked else 'passed'}", ""]
    lines += [f"- **Worse:** {_markdown(failure)}" for failure in gate.failures]
    lines += [f"- **Not checked:** {_markdown(why)}" for why in gate.unchecked]
    if not (gate.failures or gate.unchecked):
        lines.append("No fusion decision changed for the worse.")
    if gate.slowdown:
        low, high = gate.interval or (0, 0)
        interval = f" \\[{ratio(low)}, {ratio(high)}\\]" if gate.interval else ""
        lines += ["", f"Time against the earlier program, measured side by side: {ratio(gate.slowdown)}x{interval}."]
    if changes:
        lines += ["", "| module | change | source |", "| --- | --- | --- |"]
        lines += [
            f"| {' | '.join(map(_markdown, (c['module'], c['description'], some(c['source'], 2))))} |"
            for c in changes[:MAX_CHANGES]
        ]
        lines += (
            ["", f"And {count(len(changes) - MAX_CHANGES, 'smaller change')}."] if len(changes) > MAX_CHANGES else []
        )
    return lines


def bug_report(study: Study, found: "Reproducer") -> str:
    culprit, header, environment = found.culprit, study.run.header, study.run.captures[0].environment
    outcome = study.outcomes[found.setting.name]
    change = (
        "an optimization barrier"
        if found.setting.cuts
        else f"`{found.setting.name}`" + (" disabled" if found.setting.disabled else "")
    )
    versions = ", ".join(f"{name} {version}" for name, version in environment.versions.items())
    flags = without_paths(outcome.result.xla_flags if outcome.result else "")
    lines = [
        (
            f"# XLA:{environment.platform.upper()}:"
            f" a module runs {ratio(found.slow_ms / found.fast_ms)}x faster with {change}"
        ),
        "",
        (
            f"The attached module ({found.instructions} instructions) takes {duration(found.slow_ms)} as XLA"
            " compiles it, and"
        ),
        (
            f"{duration(found.fast_ms)} with {change}."
            f" It was cut out of a program of {found.original_instructions} instructions, where the same"
        ),
        f"change gives {phrases.speedup(outcome)} (95% interval) on {duration(study.baseline_ms or 0)}.",
        "",
        (
            f"In that program `{culprit.kernels[0]}` and its like take {duration(culprit.ms)},"
            f" against {duration(culprit.counterpart_ms)} for the same work."
        ),
        culprit.explanation,
        *(
            ["", "The faster program's outputs differ from the slower one's: " + outcome.message]
            if culprit.outputs_differ
            else []
        ),
        "",
        "## To reproduce",
        "",
        "```",
        "$ python repro.py",
        found.printed.rstrip(),
        "```",
        "",
        "`fusions-slow.hlo` and `fusions-fast.hlo` are the optimized module both ways. Inputs are random.",
        "",
        "## Environment",
        "",
        f"- {versions}, Python {environment.python}",
        (
            f"- {environment.device}; {header.machine.processor}, {count(header.machine.cores, 'core')},"
            f" {header.machine.system}"
        ),
        f"- XLA_FLAGS of the faster side: `{flags or 'none'}`",
    ]
    return "\n".join(lines) + "\n"


def wrong_result_report(study: Study, found: "WrongResult") -> str:
    environment, narrowed = study.run.captures[0].environment, found.diagnosis.examination.narrowed
    versions = ", ".join(f"{name} {version}" for name, version in environment.versions.items())
    ops = some(list(dict.fromkeys(spot.op for spot in narrowed.ops)), 6) if narrowed else "a module"
    lines = [
        f"# XLA:{environment.platform.upper()}: {ops} give another result when compiled together",
        "",
        "`module.mlir` gives other results than its ops do when each is compiled by itself; those are in `expected/`.",
        "Its inputs and constants are from the program that it was cut out of."
        if found.has_users_data
        else "Inputs are random.",
        *("", "## To reproduce", "", "```", "$ python repro.py", found.printed.rstrip(), "```"),
        *("", "## Environment", "", f"- {versions}, Python {environment.python}"),
        f"- {environment.device}; {study.run.header.machine.processor}, {study.run.header.machine.system}",
    ]
    return "\n".join(lines) + "\n"


def _markdown(text: str) -> str:
    """Our own code spans stay; all else is escaped, so that a name cannot become markup or a mention."""
    parts = re.split(r"(`[\w.\- ]+`)", " ".join(text.split()))
    return "".join(
        part if at % 2 else re.sub(r"[\\`*_\[\]<>|@#&~!]", lambda m: f"&#{ord(m[0])};", part)
        for at, part in enumerate(parts)
    )

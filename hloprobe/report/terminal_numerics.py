"""What `numerics` prints."""

from collections.abc import Callable

from hloprobe.analysis.wording import count
from hloprobe.report.rows import Row
from hloprobe.report.text import table

MAX_LINES, MAX_TAPS = 4, 20


def numerics_text(sentences: list[str], document: Row, code_at: Callable[[str], str]) -> list[list[str]]:
    """Paragraphs."""
    if document["verdict"] is None:
        return [sentences, _taps(document)]
    lines = [f"  {place}   {code_at(place)}".rstrip() for place in document["source"][:MAX_LINES]]
    others = [
        f"{row['module']}: {row['verdict']}. {row['summary']}"
        for row in document["examined"][1:]
        if row["verdict"] != "agrees"
    ]
    agreeing = [row["module"] for row in document["examined"][1:] if row["verdict"] == "agrees"]
    return [
        [f"Verdict: {document['verdict']}", sentences[0], *lines],
        sentences[1:],
        remedies_text(document),
        others + ([f"These agree: {', '.join(agreeing)}."] if agreeing else []),
        _taps(document),
    ]


def remedies_text(document: Row) -> list[str]:
    listed = [line for remedy in document["remedies"] for line in (f"  {remedy['how']}", f"      {remedy['cost']}")]
    return ["Each of these restores the result:", *listed] if listed else []


def _taps(document: Row) -> list[str]:
    if "taps" not in document:
        return []
    taps, error = document["taps"], document["tap_output_error"]
    body = [
        [
            tap["name"],
            tap["place"],
            tap["scope"],
            "backward" if tap["backward"] else "",
            f"{tap['dtype']}{tap['shape']}",
            "" if tap["step"] is None else f"{tap['step']} of 0 to {tap['steps'] - 1}",
            f"{tap['error']:.2g}",
        ]
        for tap in taps[:MAX_TAPS]
    ]
    if document["tap_changed_outputs"]:
        effect = f"Tapping changed the outputs, by {error:.2g}: the untapped program may have other values."
    else:
        effect = (
            f"Tapping moved the outputs by {error:.2g}, within the tolerance."
            if error
            else "Tapping did not change the outputs."
        )
    return [
        f"Saved {count(len(taps), 'value')} to {document['saved']}: NAME is compiled, NAME_reference op by op.",
        *(table(["name", "line", "scope", "pass", "type", "step", "compiled against op by op"], body) if body else []),
        *([f"and {len(taps) - MAX_TAPS} more; --json lists them."] if len(taps) > MAX_TAPS else []),
        *(["--step N saves another step of a loop."] if any(tap["step"] is not None for tap in taps) else []),
        effect,
    ]

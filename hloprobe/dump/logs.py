"""Reads the compiler's log: the passes that it ran, and its last words."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

PASS_LOGGING = {
    "TF_CPP_MIN_LOG_LEVEL": "0",
    "TF_CPP_VMODULE": "hlo_pass_pipeline=1",
    "TPU_MIN_LOG_LEVEL": "0",
    "TPU_STDERR_LOG_LEVEL": "0",
    "TPU_VMODULE": "hlo_pass_pipeline=1",
}

_PASS_LINE = re.compile(
    r"(\d\d):(\d\d):(\d\d\.\d+)[^\]\n]*hlo_pass_pipeline\.cc:\d+\] +"
    r"(?:Running HLO pass pipeline on module(?P<module>[^\n]*?): (?P<pipeline>[^\n]+)"
    r"|HLO pass: (?P<timed>[^\n]+?) time: [^(\n]*\((?P<us>\d+) us\)"
    r"|Skipping HLO pass [^\n]*?\): (?P<skipped>[^\n]+)"
    r"|HLO pass (?P<pass>[^\n]+))"
)
_TUNER = re.compile("autotun|algorithm-picker|config-assigner")
_CHATTER = re.compile(
    r"^I\d{4} |^[\d: .-]+: I |^hloprobe: |^WARNING: (All log|Logging before)|^\s*@|^\*\*\* |^\s*$"
    r"|^To enable the following instructions|thread\.cc:|process_state\.cc:"
)
_PREFIX = re.compile(r"^(?:[WEF]\d{4} [\d:. ]+|[\d: .-]+: [WEF] )(?:\S*/)?")


@dataclass
class PassRecord:
    name: str
    runs: int = 0
    seconds: float = 0.0
    pipeline: bool = True  # Whether it only ever ran other passes.
    changed: bool | None = None


def our_part(log: str) -> str:
    """The log of compiling the captured programs, without that of whatever else the workload compiled."""
    return "".join(re.findall(r"hloprobe: compiling .*?(?:hloprobe: compiled\n|\Z)", log, re.S))


def passes(log: str) -> list[PassRecord]:
    """In order of first appearance. A pipeline's time is left with the passes inside it."""
    lines = list(_without_trials(_PASS_LINE.finditer(log)))
    records: dict[str, PassRecord] = {}
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        # New versions announce a pass before they see that it is disabled.
        if line["timed"] or line["skipped"] or (following and following["skipped"]):
            continue
        name = (line["pipeline"] or line["pass"]).strip()
        record = records.setdefault(name, PassRecord(name))
        if line["pass"] and not (following and following["pipeline"] == name):
            record.pipeline = False
            record.runs += 1
            if following and following["timed"] == name:
                record.seconds += int(following["us"]) / 1e6
            elif following:  # Old versions log no durations.
                record.seconds += max(_clock(following) - _clock(line), 0)
    return list(records.values())


def _without_trials(lines: Iterable[re.Match[str]]) -> Iterator[re.Match[str]]:
    """An autotuner compiles small modules of its own while its pass runs, and they log their passes too."""
    module, tuner, in_trials = None, None, False
    for line in lines:
        if in_trials:
            in_trials = line["timed"] != tuner and not (line["pipeline"] and line["module"] == module)
        elif tuner and line["pipeline"] and line["module"] != module:
            in_trials = True
        if not in_trials:
            module = line["module"] or module
            tuner = line["pass"].strip() if line["pass"] and _TUNER.search(line["pass"]) else None
            yield line


def last_words(log: str, lines: int = 6) -> str:
    said = [_PREFIX.sub("", line)[:400] for line in log.splitlines() if not _CHATTER.search(line)]
    fatal = [
        at for at, line in enumerate(said) if re.search("Check failed|Unknown flag|LLVM ERROR|terminate called", line)
    ]
    return "\n".join(said[fatal[0] : fatal[0] + 2] if fatal else said[-lines:])


def _clock(line: re.Match[str]) -> float:
    return int(line[1]) * 3600 + int(line[2]) * 60 + float(line[3])

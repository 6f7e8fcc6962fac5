"""What `passes`, `show`, `lint` and `why` look at: a dump as it is, or a workload compiled for the occasion."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hloprobe import policy
from hloprobe.analysis.dumps import Entry, Opened, open_modules
from hloprobe.analysis.lint import operators, rules, script
from hloprobe.analysis.lint.allow_list import read_allow_list
from hloprobe.analysis.lint.findings import Finding, subjects
from hloprobe.analysis.program import short_path
from hloprobe.analysis.study import Study
from hloprobe.dump.folder import FINAL, FIRST, Stage, holds_only_protos
from hloprobe.dump.unpacking import temporary, unpacked
from hloprobe.errors import BaselineError, HloprobeError
from hloprobe.hlo.formats import Format, format_of
from hloprobe.progress import Say
from hloprobe.run.folder import RunFolder, copy_run, is_run
from hloprobe.run.records import Options
from hloprobe.worker.protocol import UNLOWERED

# Larger unoptimized files are linted as they are; compiling one takes many minutes.
MAX_COMPILED_INSTRUCTIONS = 10_000
_COMPILE_SECONDS = 120


@dataclass
class Input:
    path: str
    target: str | None = None
    python: str | None = None
    module: str | None = None
    script: Sequence[str] = ()  # A command, in place of the path.
    function: tuple[Callable[..., Any], Sequence[Any] | None] | None = None  # Likewise, with its arguments.

    @property
    def needs_compiling(self) -> bool:
        if self.function or self.script or self.target or self.python:
            return True
        path = unpacked(Path(self.path).expanduser())
        if path.is_file():
            return path.suffix == ".py" or format_of(path) in (Format.STABLEHLO, Format.BYTECODE)
        if path.exists():
            return (path / "saved_model.pb").is_file()
        head = self.path.partition(":")[0]
        is_dotted = re.fullmatch(r"\w+(\.\w+)*:\w+", self.path)
        return bool(head.endswith(".py") or is_dotted) and not is_run(Path(head))

    def opened(self, stage: str | None = None) -> Opened:
        """For what needs no compiling."""
        named = Path(self.path).expanduser()
        path = unpacked(named)
        if (path.is_dir() and holds_only_protos(path)) or (path.is_file() and format_of(path) is Format.PROTO):
            from hloprobe.execute import protos

            path = protos.as_text(path)
        if path == named:
            return open_modules(self.path, stage, self.module)
        label = "standard input" if self.path == "-" else self.path
        try:
            found = open_modules(path, stage, self.module)
        except HloprobeError as error:
            raise HloprobeError(str(error).replace(str(path), label)) from None
        return replace(found, label=label, problems=[problem.replace(str(path), label) for problem in found.problems])


@dataclass
class Inspected:
    opened: Opened
    study: Study | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def sources(self) -> dict[str, str]:
        return self.study.run.sources if self.study else {}


@contextmanager
def inspected(
    given: Input, say: Say, stage: str | None = None, compile_it: bool = False, reasons: bool = False
) -> Iterator[Inspected]:
    if not (compile_it or given.needs_compiling):
        path = unpacked(Path(given.path))
        yield Inspected(given.opened(stage), Study(RunFolder(path)) if is_run(path) else None)
        return
    from hloprobe.api import measuring, requests
    from hloprobe.execute import compiling

    options = Options(timeout=None if given.needs_compiling else _COMPILE_SECONDS)
    pythons = [given.python] if given.python else []
    workload, args = given.function or (given.path, None)
    request = requests.request_for(
        "passes", workload, given.script, options, pythons, given.target, module=given.module, args=args
    )
    with measuring.compiled(request, say) as executor:
        if reasons and executor.run.platform.logs_fusion_reasons:
            compiling.keep_fusion_log(executor.workers)
        opened = open_modules(executor.run.path, stage)
        opened.label = given.path or shlex.join(given.script)
        yield Inspected(opened, Study(executor.run))


def lasting(given: Input, say: Say, stage: str | None = None) -> Opened:
    """Modules whose files stay, since other stages are read only when they are needed."""
    if not given.needs_compiling:
        return given.opened(stage)
    with inspected(given, say) as found:
        assert found.study
        copy_run(found.study.run.path, kept := temporary("run"), without=["inputs"])
    return replace(open_modules(kept, stage), label=given.path)


def lint(given: Input, allow: Path | None, stage: str | None, say: Say) -> tuple[list[Finding], list[str]]:
    """Findings, worst first, and notes on what could not be checked."""
    allowed, as_read = read_allow_list(allow) if allow else ({}, None)
    with ExitStack() as stack:
        try:
            found = stack.enter_context(inspected(given, say))
        except BaselineError as error:
            if not given.target:
                raise
            return [_rejected(str(error), given.target)], []
        except HloprobeError as error:
            if not str(error).startswith(UNLOWERED):
                raise
            return [_unlowered(str(error))], ["Tracing stopped at that op, so nothing after it was checked."]
        as_given = found
        if found.study is None and len(found.opened.entries) == 1 and found.opened.entries[0].stage.name == FIRST:
            found = _optimized(stack, given, found, say)
        findings = [finding for subject in subjects(found.opened, found.study) for finding in rules.findings(subject)]
        findings += script.recompiled(found.study.run) if found.study else []
        findings = [f for f in findings if f.share >= policy.FINDING_SHARE or f.rule in rules.EXPLANATIONS]
        if allowed and as_given.opened.lacks_a_module:
            raise HloprobeError(f"Not every module could be checked against {allow}: {as_given.opened.problems[0]}")
        for entry in as_given.opened.entries if allowed else ():
            program = entry.at((entry.dumped.stage(stage) if stage else _earliest(entry, given)).read())
            findings += operators.unsupported_op(program, allowed, as_given.sources)
        if any(entry.stage.name != FINAL for entry in found.opened.entries):
            found.notes.append("The rules about kernels need optimized HLO, so they skipped unoptimized modules.")
    ranked = sorted(findings, key=lambda finding: (finding.rule != "unsupported-op", -finding.share))
    return ranked, [*filter(None, [as_read]), *found.notes, *as_given.opened.warnings]


def _earliest(entry: Entry, given: Input) -> Stage:
    """The ops that the user wrote, unless they named one file of a dump."""
    return entry.stage if unpacked(Path(given.path)).is_file() and not given.needs_compiling else entry.dumped.stages[0]


def _optimized(stack: ExitStack, given: Input, unoptimized: Inspected, say: Say) -> Inspected:
    if unoptimized.opened.entries[0].program.module.instruction_count > MAX_COMPILED_INSTRUCTIONS:
        unoptimized.notes.append(
            "The module is too large to compile in passing. Lint its optimized dump, or give --target."
        )
        return unoptimized
    try:
        found = stack.enter_context(inspected(given, say, compile_it=True))
    except HloprobeError as error:
        unoptimized.notes.append(f"It could not be compiled here: {' '.join(str(error).split())[:300]}")
        return unoptimized
    platform = found.study.environment.platform if found.study and found.study.environment else "this machine"
    found.notes.append(
        f"The file is unoptimized, so it was compiled for {platform} first. --target picks another device."
    )
    return found


def _unlowered(message: str) -> Finding:
    places = _places_in(message)
    remedy = (
        f"Split the model at {places[-1]}: run that line, and what it needs, in PyTorch, and give its result to the"
        " rest. Or write it with other ops."
    )
    return Finding("unsupported-op", "", message.splitlines()[0], places[-1:], remedy, None, 1.0, costs=None)


def _places_in(message: str) -> list[str]:
    return [f"{short_path(file, os.getcwd())}:{n}" for file, n in re.findall(r'File "(.+?)", line (\d+)', message)]


def _rejected(message: str, target: str) -> Finding:
    lines = _places_in(message)
    words = " ".join(line for line in message.splitlines()[1:] if line.strip() and not line.startswith(" "))
    remedy = "Move that step off the device, or write it with other ops."
    return Finding(
        "unsupported-op",
        "",
        f"The compiler for {target} rejects the program: {words[:600]}",
        lines[-1:],
        remedy,
        None,
        1.0,
        costs=None,
    )

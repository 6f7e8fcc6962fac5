"""Results go to standard output; progress and errors, to standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from hloprobe.driver.table import COMMANDS
from hloprobe.errors import HloprobeError
from hloprobe.progress import Say, Terminal
from hloprobe.render.text import harmless

if TYPE_CHECKING:
    from hloprobe.api.runs import Run

_STYLES = {
    r"\A.*": "bold",
    r"[\d.]+x faster\b": "bold blue",
    r"[\d.]+x slower\b|(?<=  )(failed|timeout)\b": "red",
    r"(?m)its outputs differ|^Note:": "yellow",
}


def emit(document: dict[str, Any], as_json: bool, text: Callable[[], Iterable[str]]) -> None:
    if as_json:
        import msgspec

        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
        sys.stdout.flush()
        return
    encoding = sys.stdout.encoding or "utf-8"
    written = harmless("\n".join(text())).encode(encoding, "replace").decode(encoding)
    if not sys.stdout.isatty():
        print(written, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    styled = Text(written)
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    Console().print(styled, soft_wrap=True)


def fail(error: HloprobeError, as_json: bool) -> None:
    warn([f"Error: {error}"])
    if as_json:
        emit({"error": str(error)}, True, list)


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr, flush=True)


def call(command: str, context: typer.Context, json: bool, verbose: bool = False, **keywords: Any) -> Any:
    """Calls a command's function. Its options have the names of that function's keywords."""
    from hloprobe.api import commands

    script = {"script": context.obj} if COMMANDS[command].takes_a_script else {}
    with progress(verbose) as say:
        return getattr(commands, command)(**keywords, **script, progress=Terminal(say, ["hloprobe", *sys.argv[1:]]))


def measure(command: str, options: dict[str, Any]) -> None:
    """Runs a command that keeps a run, and prints its answer."""
    answer(call(command, **options), options["json"], options["verbose"])


def answer(run: "Run", as_json: bool, verbose: bool) -> None:
    """Prints a run's answer, and then writes its report."""
    from hloprobe.api.runs import try_report
    from hloprobe.render.terminal import answer_lines

    document = run.to_dict()
    if not as_json:  # The JSON waits, since it says whether there is a report.
        emit(document, False, lambda: answer_lines(run._result.answer, verbose))
    report, note = try_report(run)
    document |= {"report": report and str(report), "warnings": document["warnings"] + ([note] if note else [])}
    emit(document, as_json, lambda: [f"Note: {note}" if note else f"Report: {report}"])


@contextmanager
def progress(verbose: bool = False) -> Iterator[Say]:
    """On a terminal, one line that is redrawn only when it changes: a spinner would disturb the timing."""
    if verbose:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("[%(relativeCreated)7.0f ms] %(message)s"))
        logging.getLogger("hloprobe").addHandler(handler)
        logging.getLogger("hloprobe").setLevel(logging.DEBUG)
    if verbose or not sys.stderr.isatty():
        yield lambda text, keep=False: warn([text])
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def say(text: str, keep: bool = False) -> None:
            if keep:
                live.console.print(Text(harmless(text)), soft_wrap=True)
            else:
                live.update(Text(harmless(text), no_wrap=True), refresh=True)

        yield say

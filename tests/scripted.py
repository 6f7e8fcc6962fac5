"""Runs strategies against the fake executor."""

from fake_executor import FakeExecutor, Script, new_run

from hloprobe.commands.run_result import RunResult
from hloprobe.commands.sweep.strategy import sweep
from hloprobe.dump.logs import PassRecord
from hloprobe.race.context import Context
from hloprobe.render.terminal import answer_lines
from hloprobe.run.records import Options
from hloprobe.study.study import Study


def around(ms, spread):
    """Times whose logarithms lie evenly on both sides of that of `ms`."""
    return ms * (1 + spread), ms / (1 + spread)


def context(scripts, kind="sweep", passes=None, calls=1, platform="cpu", **options):
    """Each key of `scripts` is a setting. Unless `passes` lists them, each is also a pass that changes the program."""
    run = new_run(kind, Options(**options), platform, calls)
    script_of = scripts if callable(scripts) else lambda setting: scripts.get(setting.name, Script())
    names = [name for name in scripts if name != "baseline"] if passes is None else passes
    records = [n if isinstance(n, PassRecord) else PassRecord(n, 1, pipeline=False, changed=True) for n in names]
    return Context.of(run, FakeExecutor(run, script_of, records))


def finished(given, strategy=sweep):
    strategy(given)
    given.run.header.complete = True
    return given


def shown(given):
    """The JSON, with the terminal's text under `text`, and the settings by name under `rows`."""
    result = RunResult(Study(given.run))
    document = result.document
    rows = {row["name"]: row for row in document["settings"]}
    return document | {
        "text": "\n".join(answer_lines(result.answer)),
        "verbose": "\n".join(answer_lines(result.answer, True)),
        "rows": rows,
    }

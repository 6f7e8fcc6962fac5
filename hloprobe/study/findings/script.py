"""Rules about what a script does around its compiled functions."""

from collections.abc import Iterator

from hloprobe.hlo.module import Frame
from hloprobe.program.program import short_path
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import Recompiled
from hloprobe.study.findings.finding import Finding, Resource
from hloprobe.wording import duration, some


def recompiled(run: Measurements) -> Iterator[Finding]:
    capture = run.captures[0]
    if capture.wall_time is None:
        return
    for function in capture.recompiled:
        why, remedy = reason(function)
        is_users = function.file and not Frame(function.file, 0).in_library
        yield Finding(
            "recompiled",
            function.name,
            f"`{function.name}` was compiled {function.compiles} times, which took"
            f" {duration(function.seconds * 1e3)} more than once would. {why}",
            [f"{short_path(function.file, run.header.directory)}:{function.line}"] if is_users else [],
            remedy,
            None,
            function.seconds / capture.wall_time.total,
            costs=Resource.WALL_TIME,
            is_measured=True,
        )


def reason(function: Recompiled) -> tuple[str, str]:
    """Why it compiled again, and the remedy."""
    if function.changed:
        (name, values), *others = function.changed.items()
        also = f"; {some([f'`{other}`' for other, _ in others], 2)} changed too" if others else ""
        why = f"`{name}` was {', then '.join(values)}{also}."
        if values[0].startswith("the static value"):
            return why, "Pass it as an ordinary argument, or let it take few values."
        return why, "Give it one shape and type: pad to a fixed size with a mask, and start from an array of that type."
    if function.is_made_anew:
        return "Each call was of a new function object.", "Define it, and jit it, once: outside the loop."
    return (
        "Its arguments kept their types, so their sharding, device or pytree structure changed.",
        "Place the first call's arguments as the function returns them; JAX_EXPLAIN_CACHE_MISSES=1 says more.",
    )

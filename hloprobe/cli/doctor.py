from dataclasses import asdict

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def doctor(python: shared.Python = None, json: shared.Json = False) -> None:
    """Say what an environment can do, and what to install for the rest."""
    from hloprobe.commands.inspect.doctor import examine
    from hloprobe.execute import workloads
    from hloprobe.render.text import table

    interpreter = workloads.interpreter(python)
    version, abilities = examine(interpreter)
    body = [[ability.name, "yes" if ability.ok else "no", ability.detail] for ability in abilities]
    document = {"python": interpreter, "version": version, "abilities": list(map(asdict, abilities))}
    out.emit(
        document,
        json,
        lambda: [f"{interpreter} (Python {version})", "", *table(["for", "ready", "found, or what to run"], body)],
    )

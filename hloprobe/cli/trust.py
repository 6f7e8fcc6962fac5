from pathlib import Path
from typing import Annotated

import typer

from hloprobe.cli import options as shared
from hloprobe.cli import output as out


def trust(
    run: Annotated[Path, typer.Argument(help="A run that was recorded elsewhere.", show_default=False)],
    json: shared.Json = False,
) -> None:
    """Allow the interpreter, workload, variables and flags that a received run names now. They can run any code."""
    from hloprobe.execute.trust import Trust, everything
    from hloprobe.run.folder import RunFolder

    claims = everything(folder := RunFolder(run))
    Trust(folder).record(claims)
    allowed = list(dict.fromkeys(claim.what for claim in claims))
    out.emit({"allowed": allowed}, json, lambda: [f"{run} may now use:", *(f"    {what}" for what in allowed)])

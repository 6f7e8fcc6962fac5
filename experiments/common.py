"""What the benchmarks share. Run each alone, on a quiet machine."""

import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
HLOPROBE = [sys.executable, "-m", "hloprobe"]


def hloprobe(*arguments: object, cwd: Path | str | None = None, timeout: float | None = None) -> tuple[dict, float]:
    """The command's JSON, and its wall time."""
    start = time.perf_counter()
    command = [*HLOPROBE, str(arguments[0]), "--json", *map(str, arguments[1:])]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False, timeout=timeout)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return json.loads(done.stdout), time.perf_counter() - start


def first_line(document: dict) -> int | None:
    """The line that the first culprit blames first."""
    places = [place for culprit in document["culprits"][:1] for place in culprit["source"][:1]]
    number = places[0].rpartition(":")[2] if places else ""
    return int(number) if number.isdecimal() else None

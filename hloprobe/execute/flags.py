"""XLA_FLAGS as text."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from hloprobe.run.measurements import Measurements
from hloprobe.run.records import Setting
from hloprobe.run.xla_flags import checked


def users_flags(written: str | None = None) -> str:
    """XLA takes a value that does not start with a dash as the name of a file of flags."""
    written = (os.environ.get("XLA_FLAGS", "") if written is None else written).strip()
    if written and not written.startswith("-") and os.path.isfile(written):
        written = " ".join(Path(written).read_text(errors="replace").split())
    return checked(written)


def in_force(run: Measurements, setting: Setting, extra: Iterable[str] = ()) -> str:
    """A worker's XLA_FLAGS. Later flags win, and lists of disabled passes accumulate, so the user's own stay."""
    capture = run.captures[setting.capture]
    base = run.header.xla_flags if capture.base_flags is None else capture.base_flags
    if "XLA_FLAGS" in capture.env:
        set_by_workload = users_flags(capture.env["XLA_FLAGS"])
        base = set_by_workload if base in set_by_workload else f"{base} {set_by_workload}"
    ours = [*run.header.common_flags, *setting.recipe.xla_flags, *extra]
    return " ".join(filter(None, [checked(base), *map(_quoted, ours)]))


def dumping(folder: Path, every_pass: bool) -> list[str]:
    flags = [f"--xla_dump_to={folder}", "--xla_dump_hlo_as_text=true", "--xla_dump_hlo_module_re=.*"]
    return [*flags, f"--xla_dump_hlo_pass_re={'.*' if every_pass else ''}"]


def _quoted(flag: str) -> str:
    name, _, value = flag.partition("=")
    if not re.search(r"[\s\"']", value):
        return flag
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'

"""Has XLA print HLO protos as text, which is what we read."""

import os
import re
import sys
from functools import cache
from pathlib import Path

from hloprobe.dump.unpacking import temporary
from hloprobe.errors import HloprobeError
from hloprobe.execute.processes import Nursery, WorkerFailed
from hloprobe.hlo.files import read_bytes
from hloprobe.worker import messages

_SECONDS = 600


def as_text(path: Path) -> Path:
    """For a proto, or a folder of them: the same under names that end in .txt."""
    return _as_text(path.absolute(), path.stat().st_mtime_ns)


def module_proto(data: bytes) -> bytes:
    """A dump's HloProto wraps the HloModuleProto. Field 1 of one is the other; of the other, its name."""
    size, at = 0, 1
    for shift in range(0, 35, 7):
        size |= (data[at : at + 1] or b"\0")[0] % 128 << shift
        at += 1
        if data[at - 1 : at] < b"\x80":
            break
    return data[at : at + size] if data[at : at + 1] == b"\n" else data


@cache
def _as_text(path: Path, modified: int) -> Path:
    (folder := temporary(path.name)).mkdir()
    nursery = Nursery(sys.executable, [".server"], dict(os.environ, XLA_FLAGS=""), os.getcwd(), folder.parent)
    try:
        with nursery.spawn({}) as worker:
            for proto in sorted(path.glob("*.hlo.pb")) if path.is_dir() else [path]:
                (copy := folder / proto.name).write_bytes(module_proto(read_bytes(proto)))
                text = folder / (re.sub(r"(\.hlo)?\.pb(\.gz)?$", "", proto.name) + ".txt")
                worker.ask(messages.PrintProto(str(copy), str(text)), _SECONDS)
    except WorkerFailed as failure:
        raise HloprobeError(
            f"{proto} is binary, and this JAX cannot read it as an HLO proto ({str(failure).splitlines()[-1][:200]})."
            " Dump the module again with --xla_dump_hlo_as_text."
        ) from None
    finally:
        nursery.close()
    return folder if path.is_dir() else text

"""Has XLA print HLO protos as text, which is what we read."""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from hloprobe.dump.unpacking import temporary
from hloprobe.dump.xplane import protobuf_fields
from hloprobe.errors import HloprobeError
from hloprobe.execute.processes import ForkServer, WorkerFailed
from hloprobe.hlo.files import read_bytes
from hloprobe.worker import messages

_SECONDS = 600


def as_text(path: Path) -> Path:
    """For a proto, or a folder of them: the same under names that end in .txt."""
    return _as_text(path.absolute(), path.stat().st_mtime_ns)


def module_proto(data: bytes) -> bytes:
    """A dump's HloProto wraps the HloModuleProto. Field 1 of one is the other; of the other, its name."""
    with suppress(ValueError, IndexError, StopIteration):  # XLA then says what is wrong with it.
        _, first = next(protobuf_fields(data))
        return bytes(first) if first[:1] == b"\n" else data
    return data


@cache
def _as_text(path: Path, modified: int) -> Path:
    (folder := temporary(path.name)).mkdir()
    fork_server = ForkServer(sys.executable, [".server"], dict(os.environ, XLA_FLAGS=""), os.getcwd(), folder.parent)
    try:
        with fork_server.spawn({}) as worker:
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
        fork_server.close()
    return folder if path.is_dir() else text

"""Computes a Jacobian in the other mode: forward for reverse, or reverse for forward."""

from collections.abc import Iterator

from hloprobe.patch import texts
from hloprobe.patch.source_edits.site import HUNCH, Choice, Site
from hloprobe.program.source_files import SourceFile
from hloprobe.study.usage import Usages

_OTHER_MODE = {"jax.jacfwd": "jacrev", "jax.jacrev": "jacfwd", "jax.jacobian": "jacfwd"}
_EXPLANATION = "`jacfwd` takes one pass for each input, and `jacrev` one for each output. The other mode suits this."


def sites(file: SourceFile, usages: Usages, for_memory: bool) -> Iterator[Site]:
    for call in file.calls(*_OTHER_MODE):
        other, (jax, inserts) = _OTHER_MODE[file.full_name(call.func)], texts.imported(file.path, file.tree, "jax")
        inserts.append(texts.in_place_of(file.path, call.func, f"{jax}.{other}"))
        usage = usages.under(usages.lines_inside(file, call))
        promise = usage.bytes if for_memory else HUNCH * usage.share
        yield Site([Choice.at(file, call, other, _EXPLANATION, inserts)], promise)

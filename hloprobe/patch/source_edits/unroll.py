"""Unrolls a `scan` or a `fori_loop` whose steps are too small to keep the device busy."""

from collections.abc import Iterator

from hloprobe.patch.options import with_keywords
from hloprobe.patch.source_edits.site import HUNCH, Choice, Site
from hloprobe.program.source_files import SourceFile
from hloprobe.study.findings.slow_kernels import is_tiny, slow_in_loops
from hloprobe.study.usage import Usages

_SOME = "Each step of this loop runs kernels that are too small to pay for their launch. Unrolled, steps can fuse."
_WHOLE = "XLA runs this loop's products or convolutions with slower code than it has outside a loop."
# The whole of a longer loop would take too long to compile.
MAX_WHOLLY_UNROLLED = 64


def sites(file: SourceFile, usages: Usages, for_memory: bool) -> Iterator[Site]:
    subject = usages.subject
    for call in () if for_memory else file.calls("jax.lax.scan", "jax.lax.fori_loop"):
        if len(call.args) > 4 or any(keyword.arg in ("unroll", None) for keyword in call.keywords):
            continue
        looped = {kernel: share for kernel, share in usages.under(file.lines(call)).kernels.items() if kernel.in_loop}
        slow = [kernel for kernels in slow_in_loops(subject).values() for kernel in kernels if kernel in looped]
        if slow and all(kernel.runs <= MAX_WHOLLY_UNROLLED for kernel in slow):
            values, explanation, promise = ["True"], _WHOLE, subject.share(slow)
        else:
            in_tiny_kernels = sum(share for kernel, share in looped.items() if is_tiny(subject, kernel))
            values, explanation, promise = ["4", "16"], _SOME, HUNCH * in_tiny_kernels
        inserts = {value: with_keywords(file.path, file.tree, call, {"unroll": value}) for value in values}
        yield Site([Choice.at(file, call, f"unroll={v}", explanation, own) for v, own in inserts.items()], promise)

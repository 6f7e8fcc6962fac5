"""Gives a function of JAX the argument that selects another of its methods."""

from collections.abc import Iterator

from hloprobe.patch.options import with_keywords
from hloprobe.patch.source_edits.site import Choice, Site
from hloprobe.program.source_files import SourceFile
from hloprobe.study.usage import Usages

_SEARCHES = ("scan_unrolled", "sort", "compare_all")
# By function: how many arguments come before `method`, and the values that are not its default.
_METHODS = {
    "jax.scipy.signal.convolve": (3, ("fft",)),
    "jax.scipy.signal.correlate": (3, ("fft",)),
    "jax.numpy.searchsorted": (4, _SEARCHES),
    "jax.numpy.digitize": (3, _SEARCHES),
    "jax.numpy.isin": (4, ("binary_search", "sort")),
}
_CAUTIONS = {"fft": "With an FFT, one NaN or infinity spoils the whole result, and exact zeros do not stay zero."}


def sites(file: SourceFile, usages: Usages, for_memory: bool) -> Iterator[Site]:
    for call in file.calls(*_METHODS):
        name, usage = file.full_name(call.func), usages.under(file.lines(call))
        position, methods = _METHODS[name]
        if len(call.args) > position or any(keyword.arg in ("method", None) for keyword in call.keywords):
            continue
        choices = [
            Choice.at(
                file,
                call,
                f'method="{method}"',
                f"`{name.rpartition('.')[2]}` has several methods, and its default does not suit these shapes.",
                with_keywords(file.path, file.tree, call, {"method": f'"{method}"'}),
                _CAUTIONS.get(method, ""),
            )
            for method in methods
        ]
        yield Site(choices, usage.bytes if for_memory else usage.share)

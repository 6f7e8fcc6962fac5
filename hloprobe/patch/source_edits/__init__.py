"""Edits of the user's own lines that `fix` makes and measures. To add one, write its file and name it in RULES."""

from hloprobe.patch.source_edits import checkpoint, cond_order, jacobian_mode, library_method, unroll, vmap_as_loop
from hloprobe.patch.source_edits.site import Site
from hloprobe.study.usage import Usages

RULES = (
    vmap_as_loop.sites,
    checkpoint.sites,
    cond_order.sites,
    unroll.sites,
    library_method.sites,
    jacobian_mode.sites,
)


def sites(usages: Usages, for_memory: bool) -> list[Site]:
    """Returns the places where an edit might save time, or memory, the most promising first."""
    found = (site for rule in RULES for file in usages.files for site in rule(file, usages, for_memory))
    return sorted((site for site in found if site.promise and site.choices), key=lambda site: -site.promise)

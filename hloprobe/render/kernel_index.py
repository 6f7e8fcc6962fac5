"""Every kernel of a page, as data that its script lists, searches and opens."""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import msgspec
from markupsafe import Markup

from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.printer import kernel_text
from hloprobe.program.origins import Origins
from hloprobe.program.program import Program
from hloprobe.render.graphs import graph_svg
from hloprobe.render.text import clipped, harmless
from hloprobe.study import rows
from hloprobe.study.rows import xla_estimate
from hloprobe.wording import duration, size

# With these, the page of a very large module stays near 10 MB. The costliest kernels come first.
MAX_KERNELS, MAX_GRAPHS, MAX_HLO_CHARACTERS, MAX_KERNEL_CHARACTERS = 50_000, 100, 3_000_000, 40_000


class Listed(msgspec.Struct, array_like=True):
    """kernels.js reads these fields in this order."""

    name: str
    side: str
    module: str
    kind: str
    shape: str
    ops: list[str]
    places: list[str]
    layers: list[str]
    # Each is a number to sort by, and its text.
    time: tuple[float, str] | None
    estimate: tuple[float, str] | None
    written: tuple[float, str]
    hlo: str = ""


@dataclass(frozen=True)
class Link:
    text: str
    href: str | None


class KernelIndex:
    def __init__(self, kernels: list[tuple[str, Program, Kernel]]) -> None:
        """Each comes with the title of its side."""
        self.count, kept = len(kernels), kernels[:MAX_KERNELS]
        self._numbers = {kernel.instruction: number for number, (_, _, kernel) in enumerate(kept)}
        self._origins = cache(Origins)
        self.listed = [self._listed(*item) for item in kept]
        self.per_place = Counter(place for listed in self.listed for place in listed.places)
        costliest = sorted(range(len(kept)), key=lambda number: -(self.listed[number].time or (0,))[0])
        self.graphs = {n: Markup(graph_svg(kept[n][1], [kept[n][2]])) for n in costliest[:MAX_GRAPHS]}
        room = MAX_HLO_CHARACTERS
        for number in costliest:
            if room > 0:
                self.listed[number].hlo = clipped(kernel_text(kept[number][2].instruction), MAX_KERNEL_CHARACTERS)
                room -= len(self.listed[number].hlo)

    def link(self, kernel: Kernel) -> Link:
        number = self._numbers.get(kernel.instruction)
        return Link(kernel.name, None if number is None else f"#kernel-{number}")

    def places(self, kernels: list[Kernel]) -> list[str]:
        numbers = (self._numbers.get(kernel.instruction) for kernel in kernels)
        return list(dict.fromkeys(place for n in numbers if n is not None for place in self.listed[n].places))

    def data(self, anchors: dict[str, str]) -> Markup:
        """JSON that is safe as an element's text."""
        text = harmless(msgspec.json.encode({"kernels": self.listed, "anchors": anchors}).decode())
        return Markup(text.replace("&", "\\u0026").replace("<", "\\u003c"))

    def _listed(self, side: str, program: Program, kernel: Kernel) -> Listed:
        row = rows.kernel_row(program, kernel)
        guess = row["xla_estimate_us"] or row["xla_estimate_cycles"]
        return Listed(
            name=row["name"],
            side=side,
            module=row["module"],
            kind=row["kind"],
            shape=clipped(row["shape"], 200),
            ops=[rows.ops_text({op: number}) for op, number in row["ops"].items()],
            # A copy that XLA added has no line of its own, so it gets the one that caused it.
            places=row["source"]
            or list(dict.fromkeys(o.place for o in self._origins(program).shares(kernel) if o.place)),
            layers=row["layers"],
            time=None if row["ms"] is None else (row["ms"], duration(row["ms"])),
            estimate=(guess, xla_estimate(row)) if guess else None,
            written=(row["bytes_written"], size(row["bytes_written"])),
        )

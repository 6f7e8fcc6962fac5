"""Between cuts and the text that names them. What is printed can be typed back."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import msgspec

from hloprobe.errors import HloprobeError
from hloprobe.interventions import Cut
from hloprobe.program.program import Span, short_path
from hloprobe.program.source_graph import SourceGraph

JOINER = " + "
_SITE = re.compile(r"(.*?):(\d+)(?::(\d+)-(\d+))?(?::(forward|backward))?")
_BY_NUMBERS = re.compile(r"(.*)@(\d[\d/,:+]*)")


class Direction(StrEnum):
    BOTH = ""
    FORWARD = "forward"
    BACKWARD = "backward"


@dataclass(frozen=True)
class Site:
    """A line, or the expression between two of its columns, in all its calls."""

    file: str
    line: int
    columns: tuple[int, int] | None = None
    direction: Direction = Direction.BOTH

    def __str__(self) -> str:
        columns = "-".join(map(str, self.columns or ()))
        return ":".join(filter(None, [self.file, str(self.line), columns, self.direction]))

    def ops(self, graph: SourceGraph) -> list[str]:
        """In both directions."""
        spans = (span for span in graph.by_span if span[1] == self.line and self._holds(span, graph.program.directory))
        return sorted({tag for span in spans for tag in graph.by_span[span]}, key=_number)

    def _holds(self, span: Span, directory: str) -> bool:
        file = os.path.normpath(self.file)
        is_in_file = span[0] in (file, os.path.normpath(os.path.join(directory, file)))
        return (is_in_file or span[0].endswith(os.sep + file)) and self.columns in (None, (span[2], span[4]))


def resolve(graphs: Sequence[SourceGraph], written: str, option: str = "--cut") -> list[Cut]:
    """The cuts that a --cut stands for."""
    cuts = []
    for label in written.removeprefix("cut ").split(JOINER):
        if not (named := _named(graphs, label.strip())):
            raise _refusal(graphs, label.strip(), option)
        cuts += named
    return list(dict.fromkeys(cuts))


def at_site(graphs: Sequence[SourceGraph], site: Site) -> list[Cut]:
    """One cut in each program that has values leaving the site."""
    cuts = []
    for graph in graphs:
        leaving = graph.leaving(site.ops(graph))
        if site.direction is not Direction.BOTH:
            leaving = [tag for tag in leaving if (tag in graph.backward) == (site.direction is Direction.BACKWARD)]
        if leaving:
            file = next(s[0] for s in graph.tags[leaving[0]].frames if s[1] == site.line and _is_named(s, site))
            place = f"{short_path(file, graph.program.directory)}:{site.line}"
            cuts.append(Cut(graph.unit, tuple(leaving), place, label=str(site)))
    return cuts


def labelled(graphs: Sequence[SourceGraph], cuts: Sequence[Cut], site: Site | None = None) -> list[Cut]:
    """With the plainest label that names exactly these: the site's if there is one, or else their ops' numbers."""
    if site is None and (line := _SITE.fullmatch(cuts[0].place)):
        site = Site(line[1], int(line[2]), direction=Direction.FORWARD)
    wanted = _as_sets(cuts)
    for spelling in _spellings(site) if site else ():
        if _as_sets(named := at_site(graphs, spelling)) == wanted:
            return named
    return [msgspec.structs.replace(cut, label=_by_numbers(cut)) for cut in cuts]


def label_of(cuts: Iterable[Cut]) -> str:
    """Several that go by numbers name their place once, as `model.py:9@12+40`."""
    numbers: dict[str, list[str]] = {}
    for label in dict.fromkeys(cut.label or cut.short_place for cut in cuts):
        parts = _BY_NUMBERS.fullmatch(label)
        numbers.setdefault(f"{parts[1]}@" if parts else label, []).append(parts[2] if parts else "")
    return JOINER.join(start + "+".join(ends) for start, ends in numbers.items())


def _spellings(site: Site) -> list[Site]:
    files = dict.fromkeys([os.path.basename(site.file), site.file])
    directions = dict.fromkeys([Direction.BOTH, site.direction, Direction.BACKWARD])
    return [replace(site, file=file, direction=direction) for file in files for direction in directions]


def _as_sets(cuts: Iterable[Cut]) -> set[Cut]:
    return {cut.unlabelled for cut in cuts}


def _is_named(span: Span, site: Site) -> bool:
    return os.path.basename(span[0]) == os.path.basename(site.file)


def _by_numbers(cut: Cut) -> str:
    ops, update = (re.sub(r"\w*_hp", "", text) for text in (",".join(cut.ops), cut.update))
    return f"{cut.short_place}@{ops}" + (f":{update}" if update else "")


def _number(tag: str) -> int:
    return int(tag.rpartition("_hp")[2])


def _named(graphs: Sequence[SourceGraph], label: str) -> list[Cut]:
    if numbers := _BY_NUMBERS.fullmatch(label):
        each = [[_from_numbers(graph, *one.partition(":")[::2]) for graph in graphs] for one in numbers[2].split("+")]
        here = [[cut for cut in cuts if cut and numbers[1] in (cut.place, cut.short_place)] for cuts in each]
        return [msgspec.structs.replace(c, label=_by_numbers(c)) for cuts in here for c in cuts] if all(here) else []
    if site := _site(label):
        cuts = at_site(graphs, site)
    else:
        cuts = [graph.cut(tags) for graph in graphs if (tags := graph.leaving(_by_name(graph, label)))]
    return [msgspec.structs.replace(cut, label=label) for cut in cuts]


def _site(label: str) -> Site | None:
    if (parts := _SITE.fullmatch(label)) is None:
        return None
    columns = (int(parts[3]), int(parts[4])) if parts[3] else None
    return Site(parts[1], int(parts[2]), columns, Direction(parts[5] or ""))


def _from_numbers(graph: SourceGraph, ops: str, update: str) -> Cut | None:
    tags = {str(_number(tag)): tag for tag in graph.tags}
    if not all(number in tags for number in re.split("[/,]", f"{ops},{update}" if update else ops)):
        return None
    ops, update = (re.sub(r"\d+", lambda number: tags[number[0]], text) for text in (ops, update))
    return graph.cut(ops.split(","), update)


def _by_name(graph: SourceGraph, name: str) -> list[str]:
    """The ops in a scope, of a kind, or with one tag."""
    scope = re.compile(rf"(^|[/(]){re.escape(name)}([/)]|$)")
    return [tag for tag, op in graph.tags.items() if name in (tag, op.op) or (name and scope.search(op.scope))]


def _refusal(graphs: Sequence[SourceGraph], label: str, option: str) -> HloprobeError:
    if _BY_NUMBERS.fullmatch(label):
        return HloprobeError(
            f"{option} {label} numbers ops that this program does not have at that place. The numbers change with the"
            " program and the version of JAX, so take the label from a new `hloprobe fix` or `hloprobe lint`."
        )
    site = _site(label)
    has_ops = any(site.ops(graph) if site else _by_name(graph, label) for graph in graphs)
    problem = "computes no value that other ops read" if has_ops else "is no line, scope or op of the program"
    places = dict.fromkeys(g.program.place_of_tag(tag) for g in graphs for tag in g.tags if g.can_cut(tag))
    return HloprobeError(
        f"{option} {label} {problem}. These lines have ops: {', '.join(list(filter(None, places))[:12])}."
    )

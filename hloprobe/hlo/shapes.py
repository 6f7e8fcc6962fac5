"""Array and tuple shapes, as HLO text writes them."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

_TOKEN = re.compile(
    r"/\*.*?\*/|//[^\n]*|(?P<dtype>\w+)\[(?P<dims>[^\]]*)\](?:\s*(?P<layout>\{(?:[^{}]|\{[^{}]*\})*\}))?"
    r"|(?P<open>b?\()|(?P<close>\))|[\s,]+|(?P<junk>.)",
    re.S,
)
_DIM = re.compile(r"\s*(?:(?:<=)?\s*(\d{1,19})|\?)\s*")
_BITS = re.compile(r"[a-z]+(\d+)")


@dataclass(frozen=True, slots=True)
class Shape:
    """An array, or a tuple when `dtype` is "tuple". Sizes of a tuple are summed over its parts."""

    dtype: str
    dims: tuple[int, ...]
    layout: str
    parts: tuple["Shape", ...]
    elements: int
    bytes: int
    logical: str  # Without layouts.
    text: str

    def __str__(self) -> str:
        return self.logical

    def leaves(self) -> list["Shape"]:
        if self.dtype != "tuple":
            return [self]
        return [leaf for part in self.parts for leaf in part.leaves()]

    @property
    def minor_to_major(self) -> tuple[int, ...]:
        order = re.findall(r"\d+", self.layout.partition(":")[0])
        return tuple(map(int, order)) or tuple(reversed(range(len(self.dims))))


@lru_cache(maxsize=65536)
def parse_shape(text: str) -> Shape:
    """Raises ValueError on anything that is not exactly one shape."""
    stack: list[list[Shape]] = [[]]
    for token in _TOKEN.finditer(text):
        if token["dtype"]:
            stack[-1].append(_array(token["dtype"], token["dims"], token["layout"] or ""))
        elif token["open"]:
            stack.append([])
        elif token["close"] and len(stack) > 1:
            parts = stack.pop()
            stack[-1].append(_tuple(parts))
        elif token["junk"] or token["close"]:
            raise ValueError(f"`{text[:60]}` is not a shape")
    if len(stack) != 1 or len(stack[0]) != 1:
        raise ValueError(f"`{text[:60]}` is not a shape")
    return stack[0][0]


def _array(dtype: str, written: str, layout: str) -> Shape:
    dims = []
    for part in re.sub(r"/\*.*?\*/", "", written).split(",") if written.strip() else []:
        dim = _DIM.fullmatch(part)
        if dim is None:
            raise ValueError(f"`{dtype}[{written[:60]}]` is not a shape")
        dims.append(int(dim[1] or 1))
    width = _BITS.match(dtype)
    bits = int(width[1]) if width else 8 if dtype == "pred" else 0
    elements = math.prod(dims)
    logical = f"{dtype}[{written.replace(' ', '')}]"
    size = (elements * bits + 7) // 8
    return Shape(dtype, tuple(dims), layout, (), elements, size, logical, logical + layout)


# Of a value whose shape the text does not give.
UNKNOWN = Shape("unknown", (), "", (), 0, 0, "", "")


def _tuple(parts: list[Shape]) -> Shape:
    return Shape(
        "tuple",
        (),
        "",
        tuple(parts),
        sum(part.elements for part in parts),
        sum(part.bytes for part in parts),
        f"({', '.join(part.logical for part in parts)})",
        f"({', '.join(part.text for part in parts)})",
    )

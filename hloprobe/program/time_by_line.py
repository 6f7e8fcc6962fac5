"""A program's time, shared among the places that it comes from."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hloprobe.hlo import ops
from hloprobe.hlo.kernels import Kernel
from hloprobe.hlo.module import Frame
from hloprobe.program.blame.suspects import modelled_costs
from hloprobe.program.origins import Origin, Origins, parsed
from hloprobe.program.program import Program, short_path
from hloprobe.program.roofline import floors

# The first that a kernel has an op of is its kind.
_KINDS = {
    "collective": ops.COLLECTIVES,
    "convolution": {"convolution"},
    "matrix product": {"dot", "ragged-dot"},
    "sort": {"sort", "topk"},
    "linear algebra": {"cholesky", "triangular-solve"},
    "FFT": {"fft"},
    "random numbers": {"rng", "rng-bit-generator"},
    "library call": {"custom-call"},
    "reduction": {"reduce", "reduce-window", "select-and-scatter"},
    "gather or update": {"gather", "scatter", "dynamic-update-slice"},
}
# By the target of a custom call.
_LIBRARY_KINDS = {
    "linear algebra": r"lapack|blas_\w*trsm|solver|cholesky|triangularSolve|lu_pivots|Eigh|Qr",
    "matrix product": r"__cublas|onednn\$matmul",
    "convolution": r"__cudnn\$conv|onednn\$conv",
    "attention": r"__cudnn\$fmha",
    "sort": r"(?i)sort|top_?k",
    "random numbers": r"threefry",
    "host callback": r"callback",
}
_CALLED = re.compile(r"(\w+)\.(__call__|call|forward)")


@dataclass(frozen=True, slots=True)
class Piece:
    """One origin's part of one kernel."""

    kernel: Kernel
    origin: Origin
    amount: float  # Milliseconds if they were measured, and else a cost with no unit.


@dataclass(frozen=True)
class Total:
    name: str
    forward: float
    backward: float
    kernels: list[str]  # The costliest first.

    @property
    def amount(self) -> float:
        return self.forward + self.backward


def pieces(program: Program, origins: Origins, calls: int, is_measured: bool) -> list[Piece]:
    costs = {k: program.seconds(k) * 1e3 for k in program.kernels} if is_measured else estimated_costs(program)
    return [
        Piece(kernel, origin, cost * calls * share)
        for kernel, cost in costs.items()
        if cost
        for origin, share in origins.shares(kernel).items()
    ]


def totals(found: Iterable[Piece], name_of: Callable[[Piece], str]) -> list[Total]:
    """Largest first, without the pieces that have no name."""
    amounts: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    kernels: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for piece in found:
        if name := name_of(piece):
            amounts[name][piece.origin.is_backward] += piece.amount
            kernels[name][piece.kernel.name] += piece.amount
    listed = (
        Total(name, forward, backward, sorted(kernels[name], key=kernels[name].__getitem__, reverse=True))
        for name, (forward, backward) in amounts.items()
    )
    return sorted(listed, key=lambda total: -total.amount)


def kind_of(kernel: Kernel) -> str:
    instruction, opcodes = kernel.instruction, {op.opcode for op in kernel.ops} - ops.FREE
    if instruction.opcode == "call":
        return "small loop"
    if instruction.opcode == "custom-call":
        return next((kind for kind, target in _LIBRARY_KINDS.items() if re.search(target, kernel.kind)), "library call")
    named = next((kind for kind, members in _KINDS.items() if opcodes & members), None)
    return named or ("copy or transpose" if opcodes <= ops.MOVING else "elementwise")


class Functions:
    """Names the function that holds a line, where the source was kept."""

    def __init__(self, sources: dict[str, str], directory: str) -> None:
        self._texts = {short_path(file, directory): text for file, text in sources.items()}
        self._names: dict[str, dict[int, str]] = {}

    def name(self, frame: Frame) -> str:
        if frame.file not in self._names:
            tree = parsed(self._texts.get(frame.file))
            self._names[frame.file] = dict(_named_lines(tree, "")) if tree else {}
        return self._names[frame.file].get(frame.line, "")

    def at(self, place: str) -> str:
        file, _, line = place.rpartition(":")
        return self.name(Frame(file, int(line))) if line.isdecimal() else ""

    def layer(self, origin: Origin) -> str:
        """Returns the path of an op's layer, with numbered blocks as one: `Decoder/Block_*/Dense_0`.

        Flax NNX and Equinox give no scope to the user's own modules, so there the classes on the stack name it.
        """
        parts = [part for part in origin.scope.split("/") if part]
        if all(part.startswith("eqx.") for part in parts):
            classes = (called[1] for frame in origin.stack if (called := _CALLED.fullmatch(self.name(frame))))
            parts = [*dict.fromkeys(classes), *(part.rpartition(".")[2] for part in parts)]
        return "/".join([*(re.sub(r"(?<=[_.])\d+$", "*", part) for part in parts[:-1]), *parts[-1:]])


def _named_lines(outer: ast.AST, prefix: str) -> Iterable[tuple[int, str]]:
    """Inner functions come later, and so win."""
    for node in ast.iter_child_nodes(outer):
        if isinstance(node, ast.FunctionDef):
            yield from ((line, prefix + node.name) for line in range(node.lineno, (node.end_lineno or 0) + 1))
        yield from _named_lines(node, f"{node.name}." if isinstance(node, ast.ClassDef) else "")


def estimated_costs(program: Program) -> dict[Kernel, float]:
    """Returns each kernel's floor on a known card; or XLA's estimate, if all fusions have one; or a rough model's."""
    if program.rates:
        return {kernel: floor.seconds for kernel, floor in floors(program, program.rates).items()}
    xlas = {kernel: (kernel.estimate_us or kernel.estimate_cycles or 0) * kernel.runs for kernel in program.kernels}
    is_covered = all(cost or (k.instruction.opcode != "fusion" and not k.is_library) for k, cost in xlas.items())
    return xlas if is_covered and any(xlas.values()) else modelled_costs(program)

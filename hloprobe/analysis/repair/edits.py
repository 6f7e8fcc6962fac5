"""Turns cuts into edits of the user's source. The edits are advice: no file is changed."""

import ast
import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from hloprobe.analysis.program import Program, short_path
from hloprobe.interventions import Cut

Span = tuple[int, int, int, int]

TENSORFLOW_BARRIER = """from tensorflow.compiler.tf2xla.ops import gen_xla_ops

@tf.custom_gradient
def barrier(x):
    return gen_xla_ops.xla_optimization_barrier([x])[0], lambda gradient: gradient"""


@dataclass(frozen=True)
class Edit:
    file: str
    value: str  # What to wrap, as the user wrote it.
    where: str
    span: Span | None = None  # The expression to wrap in place, or
    after_line: int | None = None  # the line after which to assign the variables again.
    indent: str = ""

    @property
    def patchable(self) -> bool:
        return bool(self.span or self.after_line)


def edit_for(cut: Cut, program: Program, sources: dict[str, str]) -> Edit | None:
    """None when the run has no source for the cut's line."""
    frames = [program.span_of_tag(path) for path in cut.ops]
    file = frames[0][0] if frames[0] else ""
    if not all(frame and frame[0] == file for frame in frames) or file not in sources:
        return None
    try:
        tree = ast.parse(sources[file])
    except (SyntaxError, ValueError):
        return None
    spans = list(dict.fromkeys(frame[1:] for frame in frames if frame))
    line = max(span[0] for span in spans)
    around = [
        node for node in ast.walk(tree) if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    if not around:
        return None
    statement, last = around[-1], _is_last_of_several(cut, program)
    functions = [n for n, node in enumerate(around) if isinstance(node, ast.FunctionDef)]
    loops = [node for node in around[max(functions, default=0) :] if isinstance(node, ast.For | ast.While)]
    names = _assigned(statement, spans)
    if cut.update:
        buffers = [n.value if isinstance(n, ast.Subscript) else n.args[0] for n in _reads(statement, spans)]
        if not (names and buffers and isinstance(buffers[0], ast.Name)):
            return None
        names.append(buffers[0].id)
    if names:
        anchor = loops[0] if last and loops else statement
        text = sources[file].splitlines()[anchor.lineno - 1]
        indent = text[: len(text) - len(text.lstrip())]
        where = (
            f"after the loop that ends on line {anchor.end_lineno}"
            if anchor is not statement
            else f"after line {anchor.end_lineno}"
        )
        alone = len(indent.encode()) == anchor.col_offset
        return Edit(file, ", ".join(names), where, None, anchor.end_lineno if alone else None, indent)
    expressions = [node for node in ast.walk(statement) if isinstance(node, ast.expr) and _span(node) in spans]
    if len(expressions) == len(spans) == 1 and not (last and loops):
        return Edit(file, ast.get_source_segment(sources[file], expressions[0]) or "", f"on line {line}", spans[0])
    return Edit(file, " and ".join(map(ast.unparse, expressions)), f"on line {line}")


def patched(edits: list[Edit], sources: dict[str, str]) -> dict[str, str]:
    """The new text of each edited file."""
    texts = {}
    for file in {edit.file for edit in edits}:
        barrier, import_line = _spelling(sources[file])
        lines = sources[file].encode().splitlines(keepends=True)
        lines[-1] += b"" if lines[-1].endswith(b"\n") else b"\n"
        inserts = [(import_line, 0, "import jax\n")] if import_line else []
        for edit in {edit for edit in edits if edit.file == file}:
            if edit.span:
                inserts += [(*edit.span[:2], f"{barrier}("), (*edit.span[2:], ")")]
            elif edit.after_line:
                inserts.append((edit.after_line + 1, 0, f"{edit.indent}{statement(edit.value, barrier)}\n"))
        lines.append(b"")
        for line, column, text in sorted(inserts, reverse=True):  # Columns count bytes, as `ast` does.
            lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
        texts[file] = b"".join(lines).decode()
    return texts


def statement(names: str, barrier: str) -> str:
    return f"{names} = {barrier}(({names}))" if "," in names else f"{names} = {barrier}({names})"


def unified_diff(texts: dict[str, str], sources: dict[str, str], directory: str) -> str:
    chunks: list[str] = []
    for file, text in sorted(texts.items()):
        name = short_path(file, directory).lstrip("/")
        chunks += difflib.unified_diff(sources[file].splitlines(True), text.splitlines(True), f"a/{name}", f"b/{name}")
    return "".join(chunks)


def _is_last_of_several(cut: Cut, program: Program) -> bool:
    """A Python loop traces one expression many times. Cutting only the last means a barrier after the loop."""
    own = program.source_ops(cut.ops[-1])[-1]
    twins = [op for op in program.tags.values() if (op.frames, op.op, op.scope) == (own.frames, own.op, own.scope)]
    return len(twins) > 1 and twins[-1] is own


def _assigned(statement: ast.stmt, spans: list[Span]) -> list[str]:
    """The variables that this statement gives the values at `spans`, if it gives all of them one."""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id] if spans == [_span(statement)] else []
    if not isinstance(statement, ast.Assign):
        return []
    pairs = list(_pairs(statement.targets[0], statement.value))
    if all(span[3] == 0 for span in spans):  # No columns were recorded.
        return [name for name, _ in pairs]
    names = [name for name, value in pairs if _span(value) in spans]
    return names if len(names) >= len(spans) else []


def _reads(statement: ast.stmt, spans: list[Span]) -> list[ast.Subscript | ast.Call]:
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Subscript | ast.Call))
    return [node for node in nodes if _span(node) in spans and (isinstance(node, ast.Subscript) or node.args)]


def _pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Name):
        yield target.id, value
    elif isinstance(target, ast.Tuple):
        parts = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
        for one, part in zip(target.elts, parts, strict=False):
            yield from _pairs(one, part)


def _span(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def _spelling(text: str) -> tuple[str, int | None]:
    """How this file can name the barrier, and the line to import jax at if it must."""
    body = ast.parse(text).body
    imports = [
        n for n in body if isinstance(n, ast.Import | ast.ImportFrom) and getattr(n, "module", "") != "__future__"
    ]
    for node in imports:
        for alias in node.names:
            whole = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            if whole == "jax.lax":
                return f"{alias.asname or alias.name}.optimization_barrier", None
            if whole == "jax" or (isinstance(node, ast.Import) and whole.startswith("jax.") and not alias.asname):
                return f"{alias.asname or 'jax'}.lax.optimization_barrier", None
    # Beside the file's own import of JAX, since variables may have to be set before it.
    beside = [node for node in imports if "jax" in ast.unparse(node)] or imports or body[-1:]
    first = min([beside[0].lineno, *(d.lineno for d in getattr(beside[0], "decorator_list", []))])
    return "jax.lax.optimization_barrier", first

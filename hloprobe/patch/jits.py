"""Finds the `jax.jit` that made a program, and says whether an edit of it could break another caller."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from hloprobe.run.records import Jit

_JITS = {"jit", "pjit"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True)
class Written:
    """A `jit` in the source: a decorator or a call."""

    file: str
    node: ast.expr
    names: frozenset[str]  # What its result is bound to.
    scope: ast.AST  # The function or the module that holds those names.


def written(jit: Jit, trees: dict[str, ast.Module]) -> Written | None:
    """Returns None unless exactly one `jit` is written at that place."""
    if jit.file not in trees:
        return None
    matches = [
        found
        for found, last_line in _jits_in(jit.file, trees[jit.file], trees[jit.file])
        if found.node.lineno <= jit.line <= last_line and jit.end_column in (None, found.node.end_col_offset)
    ]
    return matches[0] if len(matches) == 1 else None


def other_uses(found: Written, seen: set[tuple[str, int]], trees: dict[str, ast.Module]) -> list[bool]:
    """Returns, for each use of the function on lines that were not seen to call it, whether it is a plain call.

    A plain call is at the top level of a file, where no other `jit` can be tracing it.
    """
    is_exported = isinstance(found.scope, ast.Module)
    uses = []
    for file, tree in trees.items():
        if file == found.file:
            scope = found.scope
        elif is_exported:
            scope = tree
        else:
            continue
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        imported = {alias.asname or alias.name for node in imports for alias in node.names if alias.name in found.names}
        names, attributes = (found.names, set()) if file == found.file else (imported, found.names)
        attributes = {*attributes, *(name.lstrip(".") for name in found.names if name.startswith("."))}
        for statement, use, is_plain in _reads(scope, None, not isinstance(scope, _FUNCTIONS)):
            is_named = use.id in names if isinstance(use, ast.Name) else use.attr in attributes
            is_returned = isinstance(statement, ast.Return) and not is_exported and statement.value is use
            lines = range(statement.lineno, (use.end_lineno or use.lineno) + 1)
            if is_named and not is_returned and not any((file, line) in seen for line in lines):
                uses.append(is_plain)
    return uses


def is_jit(node: ast.expr) -> bool:
    """Whether it is `jit`, `jit(...)` or `partial(jit, ...)`."""
    if isinstance(node, ast.Call):
        return is_jit(node.args[0]) if _last_name(node.func) == "partial" and node.args else is_jit(node.func)
    return _last_name(node) in _JITS


def _jits_in(
    file: str, parent: ast.AST, scope: ast.AST, module: ast.AST | None = None
) -> Iterator[tuple[Written, int]]:
    """Yields each `jit`, with the last line on which Python may say that it is."""
    module = module or scope
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef):
            is_a_method = isinstance(parent, ast.ClassDef)
            names = frozenset([f".{node.name}" if is_a_method else node.name])
            for decorator in filter(is_jit, node.decorator_list):
                yield Written(file, decorator, names, module if is_a_method else scope), node.lineno
        elif isinstance(node, ast.Call) and node.args and is_jit(node.func):
            targets = parent.targets if isinstance(parent, ast.Assign) else []
            names = frozenset("." * isinstance(target, ast.Attribute) + _last_name(target) for target in targets)
            is_an_attribute = any(isinstance(target, ast.Attribute) for target in targets)
            yield Written(file, node, names, module if is_an_attribute else scope), node.end_lineno or 0
        yield from _jits_in(file, node, node if isinstance(node, _FUNCTIONS) else scope, module)


def _reads(
    parent: ast.AST, statement: ast.stmt | None, is_top_level: bool
) -> Iterator[tuple[ast.stmt, ast.Name | ast.Attribute, bool]]:
    """Yields each name and attribute that is read, with its statement and whether it is called at the top level."""
    for node in ast.iter_child_nodes(parent):
        inner = node if isinstance(node, ast.stmt) else statement
        if inner and isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            yield inner, node, is_top_level and isinstance(parent, ast.Call) and parent.func is node
        yield from _reads(node, inner, is_top_level and not isinstance(node, _FUNCTIONS))


def _last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")

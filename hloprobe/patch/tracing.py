"""Says whether a value in the user's code is sure to be JAX's. A plain barrier would turn a NumPy array into one."""

import ast
from collections.abc import Sequence

from hloprobe.patch import jits, texts


def is_surely_jax(values: Sequence[ast.expr], nesting: Sequence[ast.stmt], tree: ast.Module) -> bool:
    """`nesting` has the statements around the values, outermost first."""
    functions = [node for node in nesting if isinstance(node, ast.FunctionDef)]
    if any(map(jits.is_jit, (decorator for function in functions for decorator in function.decorator_list))):
        return True
    if len(functions) > 1 and not any(_is_called(inner.name, functions[0]) for inner in functions[1:]):
        return True  # An inner function that is only handed on, as to `scan` or `jit`.
    modules = {
        alias.asname or alias.name.partition(".")[0]
        for node in texts.imports(tree)
        for alias in node.names
        if (getattr(node, "module", None) or alias.name).partition(".")[0] == "jax"
    }
    scope = functions[-1] if functions else tree
    modules -= {node.arg for node in ast.walk(scope) if isinstance(node, ast.arg)}
    made_by_jax: set[str] = set()
    for statement in sorted((n for n in ast.walk(scope) if isinstance(n, ast.Assign)), key=lambda n: n.lineno):
        if statement.lineno <= nesting[-1].lineno:
            names = {node.id for target in statement.targets for node in ast.walk(target) if isinstance(node, ast.Name)}
            is_jax = _is_made_by_jax(statement.value, modules, made_by_jax)
            made_by_jax = made_by_jax | names if is_jax else made_by_jax - names
    return all(_is_made_by_jax(value, modules, made_by_jax) for value in values)


def _is_called(name: str, scope: ast.AST) -> bool:
    return any(isinstance(node, ast.Call) and getattr(node.func, "id", "") == name for node in ast.walk(scope))


def _is_made_by_jax(node: ast.expr, modules: set[str], names: set[str]) -> bool:
    """Whether it is a call of JAX, one of these names, or arithmetic on those."""
    if isinstance(node, ast.BinOp):
        return any(_is_made_by_jax(side, modules, names) for side in (node.left, node.right))
    if isinstance(node, ast.UnaryOp):
        return _is_made_by_jax(node.operand, modules, names)
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _is_made_by_jax(node.value, modules, names)
    if isinstance(node, ast.Call):
        return _is_made_by_jax(node.func, modules, names)
    return isinstance(node, ast.Name) and node.id in modules | names

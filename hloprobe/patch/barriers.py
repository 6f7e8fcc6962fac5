"""Writes edits as code: the barriers, and the few lines that define a guarded or a one-sided one."""

import ast
from collections.abc import Iterable

from hloprobe.patch import texts
from hloprobe.patch.edits import Edit
from hloprobe.patch.texts import Insert
from hloprobe.program.cut_labels import Direction

TENSORFLOW_BARRIER = """from tensorflow.compiler.tf2xla.ops import gen_xla_ops

@tf.custom_gradient
def barrier(x):
    return gen_xla_ops.xla_optimization_barrier([x])[0], lambda gradient: gradient"""

_HELPERS = {
    Direction.BOTH: """def fusion_barrier(values):
    # Keeps traced values out of their consumers' fusions. NumPy arrays stay as they are.
    is_traced = any(isinstance(x, {jax}.core.Tracer) for x in {jax}.tree.leaves(values))
    return {jax}.lax.optimization_barrier(values) if is_traced else values
""",
    Direction.FORWARD: """def forward_barrier(values):
    # Keeps traced values out of their consumers' fusions, and leaves their gradients alone.
    held = {jax}.custom_jvp({jax}.lax.optimization_barrier)
    held.defjvp(lambda primals, tangents: (held(*primals), *tangents))
    is_traced = any(isinstance(x, {jax}.core.Tracer) for x in {jax}.tree.leaves(values))
    return held(values) if is_traced else values
""",
    Direction.BACKWARD: """def backward_barrier(values):
    # Keeps the gradients of these values out of their consumers' fusions.
    held = {jax}.custom_jvp(lambda x: x)
    held.defjvp(lambda primals, tangents: (*primals, {jax}.lax.optimization_barrier(*tangents)))
    return {jax}.tree.map(lambda x: held(x) if isinstance(x, {jax}.Array) else x, values)
""",
}
_FOR_TORCH = """def xla_barrier(values):
    # Under torchax, keeps these values out of their consumers' fusions. In plain PyTorch it does nothing.
    first = values[0] if isinstance(values, tuple) else values
    if not type(first).__module__.startswith("torchax"):
        return values
    import jax
    from torchax.interop import call_jax

    return call_jax(jax.lax.optimization_barrier, values)
"""


def inserts(edits: Iterable[Edit], sources: dict[str, str], is_torch: bool = False) -> list[Insert]:
    setup: list[Insert] = []
    calls: list[Insert] = []
    wrapped = set()
    for edit in edits:
        tree = ast.parse(sources[edit.file])
        barrier, needed = (
            ("xla_barrier", texts.defined(edit.file, tree, "xla_barrier", _FOR_TORCH))
            if is_torch
            else _spelling(edit, tree)
        )
        setup += needed
        if edit.before_line:
            calls.append(Insert(edit.file, edit.before_line, 0, f"{edit.indent}{statement(edit.value, barrier)}\n"))
        for node in edit.expressions:
            if (key := (edit.file, ast.dump(node, include_attributes=True), barrier)) not in wrapped:
                wrapped.add(key)
                calls += texts.around(edit.file, node, f"{barrier}(", ")")
    # A line that is added after one statement goes before whatever is added to the start of the next.
    return setup + sorted(
        calls, key=lambda call: (not call.text.endswith("\n"), len(call.text.lstrip()) - len(call.text))
    )


def statement(names: str, barrier: str) -> str:
    return f"{names} = {barrier}(({names}))" if "," in names else f"{names} = {barrier}({names})"


def _spelling(edit: Edit, tree: ast.Module) -> tuple[str, list[Insert]]:
    """How this file can name the barrier, and what it must gain for that."""
    is_plain = edit.direction is Direction.BOTH and edit.is_surely_jax
    if is_plain and (lax := texts.known_as(tree, "jax.lax")):
        return f"{lax}.optimization_barrier", []
    jax, needed = texts.imported(edit.file, tree, "jax")
    if is_plain:
        return f"{jax}.lax.optimization_barrier", needed
    name = f"{edit.direction or 'fusion'}_barrier"
    return name, needed + texts.defined(edit.file, tree, name, _HELPERS[edit.direction].format(jax=jax))

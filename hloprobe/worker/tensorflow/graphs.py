"""Edits to a library of TensorFlow functions: tags on source ops, barriers after them, and XLA turned off."""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from tensorflow.core.framework import function_pb2

from ..protocol import Json, users_frames

MUST_COMPILE = "_XlaMustCompile"
CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_NEEDS_PYTHON = ("PyFunc", "EagerPyFunc", "PyFuncStateless")


def functions_under(function: Any) -> list[Any]:
    """An AtomicFunction, then all that it calls."""
    found = {function.name: function}
    pending = [function]
    for outer in pending:
        pending += [found.setdefault(child.name, child) for child in outer.children if child.name not in found]
    return list(found.values())


def tagged_library(functions: list[Any]) -> tuple[Any, Json, str]:
    """Copies of the functions with each node named uniquely, what each name stands for, and a fingerprint.

    XLA keeps a node's name as the `op_name` of its instructions.
    """
    library, table, digest = function_pb2.FunctionDefLibrary(), Json(), hashlib.sha256()
    library.function.extend(function.cached_definition for function in functions)
    order = [definition.signature.name for definition in library.function]
    rename_functions(library, lambda name: re.sub(r"\d+$", "", name) + f"f{order.index(name)}")
    for function, definition in zip(functions, library.function, strict=True):
        owner = definition.signature.name
        ops = {op.name: op for op in function.graph.get_operations()}
        tags = {
            node.name: f"{re.sub(r'[^A-Za-z0-9]', '', node.op)}_hp{len(table) + n}"
            for n, node in enumerate(definition.node_def)
        }
        for node in definition.node_def:
            op = ops.get(node.name)
            table[tags[node.name]] = {
                "op": node.op,
                "scope": node.name,
                "frames": users_frames(
                    [[f.filename, f.lineno, 0, f.lineno, 0] for f in reversed(list(op.traceback or []))] if op else []
                ),
                "type": _type(op.outputs[0]) if op and op.outputs else "",
                "input_type": _type(op.inputs[0]) if op and len(op.inputs) else "",
                "operands": [tags.get(source.partition(":")[0], "") for source in node.input if ":" in source],
                "function": owner,
                "parent": "",
                "callee": node.attr["f"].func.name if node.op in CALLS else "",
                "dtype": op.outputs[0].dtype.as_datatype_enum if op and op.outputs else 0,
            }
            digest.update(repr([table[tags[node.name]][key] for key in ("op", "type", "operands")]).encode())
            node.name = tags[node.name]
            node.ClearField("experimental_debug_info")
            node.attr.pop("_class", None)
        _rewire(definition, partial(_retagged, tags))
        for key, node_name in list(definition.control_ret.items()):
            definition.control_ret[key] = tags.get(node_name, node_name)
    return library, table, digest.hexdigest()


def rename_functions(library: Any, renamed: Callable[[str], str]) -> None:
    names = {function.signature.name: renamed(function.signature.name) for function in library.function}
    for function in library.function:
        function.signature.name = names[function.signature.name]
        for node in function.node_def:
            node.op = names.get(node.op, node.op)
            for reference in _function_references(node):
                reference.name = names.get(reference.name, reference.name)


def needs_python(library: Any) -> bool:
    return any(node.op in _NEEDS_PYTHON for function in library.function for node in function.node_def)


def must_compile(definition: Any) -> bool:
    return MUST_COMPILE in definition.attr and bool(definition.attr[MUST_COMPILE].b)


def without_xla(library: Any) -> None:
    for function in library.function:
        for holder in (function, *function.node_def):
            holder.attr.pop(MUST_COMPILE, None)


def cut(library: Any, tags: list[str], table: Json) -> None:
    for function in library.function:
        for tag in {node.name for node in function.node_def}.intersection(tags):
            read = [*(source for node in function.node_def for source in node.input), *function.ret.values()]
            value = min((source for source in read if source.startswith(f"{tag}:")), default=None)
            if value:
                name = f"barrier{len(function.node_def)}"
                _rewire(function, {value: f"{name}:output:0"}.get)
                barrier = function.node_def.add(name=name, op="XlaOptimizationBarrier", input=[value])
                barrier.attr["T"].list.type.append(table[tag]["dtype"])


def _retagged(tags: dict[str, str], source: str) -> str:
    """An input is `argument`, `^node` or `node:output:index`."""
    return re.sub(r"(?<=\^).+|^[^:^]+(?=:)", lambda name: tags.get(name[0], name[0]), source)


def _rewire(definition: Any, renamed: Callable[[str], str | None]) -> None:
    for node in definition.node_def:
        node.input[:] = [renamed(source) or source for source in node.input]
    for key, source in list(definition.ret.items()):
        definition.ret[key] = renamed(source) or source


def _function_references(node: Any) -> Iterator[Any]:
    for value in node.attr.values():
        if value.HasField("func"):
            yield value.func
        elif value.HasField("list"):
            yield from value.list.func


def _type(tensor: Any) -> str:
    if tensor.dtype.name in ("resource", "variant", "string"):
        return str(tensor.dtype.name)
    dims = tensor.shape.as_list() if tensor.shape.rank is not None else []
    return (
        "tensor<" + "".join(f"{size}x" for size in dims if size is not None) + f"{tensor.dtype.name.replace('x', '')}>"
    )

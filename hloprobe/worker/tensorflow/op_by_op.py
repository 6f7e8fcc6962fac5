"""Runs a TensorFlow function one op at a time, on TensorFlow's own kernels. Its variables become plain values."""

import contextlib
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.framework import function_def_to_graph

from ..arrays import Array
from ..numerics.graph import TAP, Block, Call, Node
from ..protocol import Refusal
from .graphs import CALLS

_NARROW = {tf.float32: tf.float64, tf.float16: tf.float64, tf.bfloat16: tf.float64, tf.complex64: tf.complex128}
_UPDATES = {"AssignAddVariableOp": tf.add, "AssignSubVariableOp": tf.subtract}
_NOT_ARRAYS = (tf.resource, tf.variant, tf.string)
_PASSING = ("Identity", "IdentityN", "StopGradient", "Snapshot")
# XLA draws other random numbers than TensorFlow's kernels do, so the reference takes XLA's.
_ONLY_XLA = ("Xla", "StatelessRandom", "StatelessTruncated", "StatelessMultinomial")


class TensorFlowMachine:
    """`Machine` says what each method does. A loop or a branch is one op."""

    def __init__(self, library: Any, arguments: list[Array], variables: list[bool], tapped: Collection[str]) -> None:
        self._functions = {function.signature.name: function for function in library.function}
        self.arguments, self._tapped, self.sizes = arguments, tapped, [array.nbytes for array in arguments]
        self._dtypes = [tf.as_dtype(array.dtype) for array in arguments]
        self._shapes = [tf.TensorShape(array.shape) for array in arguments]
        self._nodes: list[Node] = []
        self._calls: dict[tuple[Node, bool], Call] = {}
        # A variable's handle has its parameter's slot, and this gives the slot of its value now.
        self._state = {slot: slot for slot, is_variable in enumerate(variables) if is_variable}
        parameters = list(range(len(arguments)))
        results = self._read(library.function[0], parameters, "")
        self.main = Block(parameters, self._nodes, [*(s for s in results if s is not None), *self._state.values()])

    def put(self, array: Array) -> Any:
        return tf.constant(array)

    def prepare(self, wide: bool) -> None:
        """Its kernels need no compile."""

    def run(self, node: Node, values: list[Any], wide: bool) -> list[Any]:
        if (node, wide) in self._calls:
            return self._calls[node, wide](values)
        wide_first = wide and node.kind not in ("Const", "Bitcast") and not node.kind.startswith(_ONLY_XLA)
        ways = [(False, True)] * wide_first + [(node.kind.startswith(_ONLY_XLA), False), (True, False)]
        for with_xla, is_wide in ways:
            # Not every op has a float64 kernel, or any at all outside XLA.
            with contextlib.suppress(tf.errors.OpError, TypeError, ValueError):
                call = self._function(Block(node.inputs, [node], node.outputs), with_xla, is_wide)
                results, self._calls[node, wide] = call(values), call
                return results
        raise Refusal(f"its `{node.kind}` does not run by itself")

    def compile(self, block: Block) -> Call:
        return self._function(block, with_xla=True, wide=False)

    def compile_tapped(self, nodes: Sequence[Node], step: int | None) -> Call:
        results = [*self.main.results, *(node.outputs[0] for node in nodes)]
        return self.compile(Block(self.main.parameters, self.main.nodes, results))

    def text(self, block: Block) -> None:
        return None

    def _read(self, function: Any, arguments: list[int], path: str) -> list[Any]:
        kinds = function.signature.input_arg
        shapes: list[Any] = [
            [] if k.type == tf.resource else self._shapes[s] for k, s in zip(kinds, arguments, strict=True)
        ]
        graph = function_def_to_graph.function_def_to_graph(function, input_shapes=list(map(tf.TensorShape, shapes)))
        slots = {tensor.ref(): slot for tensor, slot in zip(graph.inputs, arguments, strict=True)}
        for op in (op for op in graph.get_operations() if op.type not in ("Placeholder", "NoOp", "Assert", "PrintV2")):
            results = self._add(op, [slots[tensor.ref()] for tensor in op.inputs], path + op.name)
            if op.name in self._tapped:
                results = [
                    self._node(None, TAP, path + op.name, [slot], [t])[0]
                    for slot, t in zip(results, op.outputs, strict=True)
                ]
            slots.update((tensor.ref(), slot) for tensor, slot in zip(op.outputs, results, strict=True))
        return [slots[tensor.ref()] if path or tensor.dtype not in _NOT_ARRAYS else None for tensor in graph.outputs]

    def _add(self, op: Any, inputs: list[int], tag: str) -> list[int]:
        if op.type in CALLS:
            return self._read(self._functions[op.get_attr("f").name], inputs, f"{tag}/")
        if op.type in _PASSING:
            return inputs
        if op.type == "ReadVariableOp":
            return [self._state[inputs[0]]]
        if op.type == "AssignVariableOp":
            self._state[inputs[0]] = inputs[1]
            return []
        if update := _UPDATES.get(op.type):
            read = [self._state[inputs[0]], inputs[1]]
            [self._state[inputs[0]]] = self._node(lambda v, _: [update(*v)], op.type, tag, read, op.inputs[1:])
            return []
        if op.type == "ResourceGather":
            read = [self._state[inputs[0]], inputs[1]]
            return self._node(
                lambda v, _: [tf.gather(*v, batch_dims=op.get_attr("batch_dims"))], op.type, tag, read, op.outputs
            )
        if any(tensor.dtype == tf.resource for tensor in op.inputs) or op.type.startswith("Random"):
            raise Refusal(f"its `{op.type}` has state that one op cannot be given. Try the part of it before that op")
        return self._node(lambda values, wide: _again(op, values, wide), op.type, tag, inputs, op.outputs)

    def _node(self, build: Any, kind: str, tag: str, inputs: list[int], results: Sequence[Any]) -> list[int]:
        outputs = list(range(len(self.sizes), len(self.sizes) + len(results)))
        self._dtypes += (tensor.dtype for tensor in results)
        self._shapes += (tensor.shape for tensor in results)
        self.sizes += ((t.shape.num_elements() or 0) * (t.dtype.size if t.dtype.is_numeric else 1) for t in results)
        is_exact = not any(self._dtypes[s].is_floating or self._dtypes[s].is_complex for s in (*inputs, *outputs))
        is_exact = is_exact and not kind.endswith(("While", "If", "Case"))
        self._nodes.append(Node(build, kind, tag, inputs, outputs, is_constant=kind == "Const", is_exact=is_exact))
        return outputs

    def _function(self, block: Block, with_xla: bool, wide: bool) -> Call:
        dtypes = [
            _NARROW.get(self._dtypes[slot], self._dtypes[slot]) if wide else self._dtypes[slot]
            for slot in block.parameters
        ]

        def build(*arguments: Any) -> list[Any]:
            values = dict(zip(block.parameters, arguments, strict=True))
            for node in block.nodes:
                inputs = [values[slot] for slot in node.inputs]
                values.update(zip(node.outputs, inputs if node.kind == TAP else node.op(inputs, wide), strict=True))
            return [values[slot] for slot in block.results]

        function = tf.function(build, jit_compile=with_xla, autograph=False)
        return lambda values: list(
            function(*(v if v.dtype == dtype else tf.cast(v, dtype) for v, dtype in zip(values, dtypes, strict=True)))
        )


def _again(op: Any, inputs: list[Any], wide: bool) -> list[Any]:
    """The same op, in the graph that is being traced."""
    attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    for name, value in attributes.items() if wide else ():
        if value.HasField("func"):
            raise TypeError("its body has its own types")
        if value.type and (wider := _NARROW.get(tf.as_dtype(value.type))):
            attributes[name] = attr_value_pb2.AttrValue(type=wider.as_datatype_enum)
    return list(tf.compat.v1.get_default_graph().create_op(op.type, inputs, attrs=attributes).outputs)

"""Edits to a StableHLO module: tags on source ops, barriers after them, and arguments made constant."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

from ..protocol import Json, users_frames
from . import private
from .private import ir

_STRING = r'"((?:[^"\\]|\\.)*)"'
_NAME = re.compile(rf"loc\({_STRING}(?!:)")
_FILE = re.compile(rf"{_STRING}:(\d+):(\d+)(?: to (\d*):(\d+))?|{_STRING}")
_TAG = re.compile(r'loc\("(\w*_hp\d+)"')
_DTYPES = {"i1": "bool", "bf16": "bfloat16", "complex<f32>": "complex64", "complex<f64>": "complex128"}


def name_of(module: Any) -> str:
    attributes = module.operation.attributes
    return str(ir.StringAttr(attributes["sym_name"]).value) if "sym_name" in attributes else "main"


def fingerprint(module: Any) -> str:
    return hashlib.sha256(module.operation.get_asm(large_elements_limit=1 << 16).encode()).hexdigest()


def tag(module: Any) -> tuple[Any, Json]:
    """The module with each op named uniquely, and what each name stands for.

    XLA copies the name into the `op_name` of every instruction that descends from the op.
    """
    table: Json = {}
    made_by: dict[Any, str] = {}
    names: dict[Any, str] = {}
    with module.context:
        for function in _functions(module).values():
            owner = _symbol(function)
            for op, parent in _walk(function, made_by):
                written = str(op.location)
                named = _NAME.match(written)
                scope = _unescape(named[1]) if named else ""
                kind = op.name.partition(".")[2]
                name = re.sub(r"\W", "_", kind) + f"_hp{len(table)}"
                names[op] = name
                table[name] = {
                    "op": kind,
                    "scope": scope,
                    "frames": users_frames(_frames(written)),
                    "type": str(op.results[0].type) if len(op.results) else "",
                    "input_type": str(op.operands[0].type) if len(op.operands) else "",
                    "operands": [made_by.get(value, "") for value in op.operands],
                    "function": owner,
                    "parent": parent,
                    "callee": _callee(op),
                }
                made_by.update(dict.fromkeys(op.results, name))
    return private.with_names(module, names), table


def emptied(module: Any) -> Any:
    """A copy whose results are all zeros. It takes the same arguments, and compiles at once."""
    copy = private.parse(private.bytecode(module))
    *body, last = (view.operation for view in _block(_main(copy)).operations)
    with copy.context, ir.Location.unknown(), ir.InsertionPoint(last):
        value = {"value": ir.Attribute.parse("dense<0> : tensor<i32>")}
        zero = ir.Operation.create("stablehlo.constant", [ir.Type.parse("tensor<i32>")], attributes=value).results[0]
        for slot, result in enumerate(list(last.operands)):
            shaped = ir.RankedTensorType.get(ir.RankedTensorType(result.type).shape, ir.IntegerType.get_signless(32))
            dimensions = {"broadcast_dimensions": ir.Attribute.parse("array<i64>")}
            zeros = ir.Operation.create("stablehlo.broadcast_in_dim", [shaped], [zero], dimensions).results[0]
            last.operands[slot] = ir.Operation.create("stablehlo.convert", [result.type], [zeros]).results[0]
    for op in reversed(body):
        op.erase()
    return copy


def parameters(module: Any) -> list[Json]:
    found = []
    text = _main(module).get_asm(enable_debug_info=True, use_local_scope=True, large_elements_limit=8)
    signature = text.partition("\n")[0]
    for number, argument in enumerate(_block(_main(module)).arguments):
        written = signature.partition(f"%arg{number}: ")[2].partition(f"%arg{number + 1}: ")[0]
        named = _NAME.search(written)
        found.append({"name": _unescape(named[1]) if named else "", "type": str(argument.type)})
    return found


def array_type(written: str) -> tuple[str, list[int]] | None:
    """NumPy's name and the shape for `tensor<2x3xf32>`; None for tokens and dynamic shapes."""
    found = re.fullmatch(r"tensor<((?:\d+x)*)([a-z]\w*(?:<\w+>)?)>", written)
    if found is None:
        return None
    name = _DTYPES.get(found[2])
    if name is None:
        kind, bits, variant = re.findall(r"([a-z]+)(\d+)(\w*)", found[2])[0]
        name = {"f": "float", "i": "int", "ui": "uint"}[kind] + bits + (f"_{variant.lower()}" if variant else "")
    return name, [int(size) for size in found[1].split("x") if size]


def cut(module: Any, groups: list[Json]) -> None:
    """Puts each group's values behind one barrier. A member is `call/.../op`, by tag."""
    with module.context, ir.Location.unknown():
        for group in groups:
            found = [op for path in group["ops"] if (op := _find(module, path.split("/"))) is not None]
            update = _find(module, group["update"].split("/")) if group["update"] else None
            if update is not None and _ordered(found, update):
                continue
            for parent in {_position(op)[0] for op in found}:
                _barriers([op for op in found if _position(op)[0] == parent])


def bind(module: Any, values: dict[int, Any]) -> None:
    block = _block(_main(module))
    with module.context, ir.Location.unknown(), ir.InsertionPoint.at_block_begin(block):
        for number, array in values.items():
            block.arguments[number].replace_all_uses_with(private.constant(array))


def _ordered(reads: list[Any], update: Any) -> bool:
    """Ties the reads to the buffer that `update` writes, if they all come before it in its block."""
    siblings = _position(update)[1]
    earlier = siblings[: siblings.index(update)]
    if not reads or any(read not in earlier for read in reads):
        return False
    values = [*(read.results[0] for read in reads), update.operands[0]]
    later = siblings[len(earlier) :]
    later += [inner for op in later for inner, _ in _walk(op, {})]
    with ir.InsertionPoint(update):
        barrier = ir.Operation.create("stablehlo.optimization_barrier", [value.type for value in values], values)
    for op in later:
        for slot, operand in enumerate(op.operands):
            if operand in values:
                op.operands[slot] = barrier.results[values.index(operand)]
    return True


def _barriers(ops: list[Any]) -> None:
    """One barrier, unless a value is needed before the last of the others exists."""
    siblings = _position(ops[0])[1]
    pending: list[Any] = []
    for sibling in siblings:
        if sibling not in ops or pending:
            inner = [sibling, *(op for op, _ in _walk(sibling, {}))]
            if pending and any(value in pending for op in inner for value in op.operands):
                uses = [(use.owner, use.operand_number, n) for n, value in enumerate(pending) for use in value.uses]
                with ir.InsertionPoint(sibling):
                    types = [value.type for value in pending]
                    barrier = ir.Operation.create("stablehlo.optimization_barrier", types, pending)
                for owner, slot, n in uses:
                    owner.operands[slot] = barrier.results[n]
                pending = []
        if sibling in ops:
            pending += sibling.results


def _position(op: Any) -> tuple[Any, list[Any]]:
    """The op's block, as its first op, and all the ops in it."""
    blocks = [[o.operation for o in block.operations] for region in op.parent.regions for block in region.blocks]
    siblings = next(block for block in blocks if op in block)
    return siblings[0], siblings


def _find(module: Any, path: list[str]) -> Any:
    """Follows the calls, cloning a shared callee so that its other callers stay uncut."""
    functions = _functions(module)
    scope = list(functions.values())
    for name in path:
        op = next((o for f in scope for o, _ in _walk(f, {}) if _tag_of(o) == name), None)
        if op is None or name == path[-1]:
            return op
        callee = _callee(op)
        if callee not in functions:
            continue
        scope = [functions[callee]]
        if sum(_callee(o) == callee for f in functions.values() for o, _ in _walk(f, {})) > 1:
            fresh = f"{callee}_cut{len(functions)}"
            clone = functions[callee].clone(ir.InsertionPoint(module.body)).operation
            clone.attributes["sym_name"] = ir.StringAttr.get(fresh)
            op.attributes["callee"] = ir.FlatSymbolRefAttr.get(fresh)
            functions[fresh], scope = clone, [clone]
    return None


def _walk(outer: Any, names: dict[Any, str], parent: str = "") -> Iterator[tuple[Any, str]]:
    """Ops under `outer`, with the tag of the op whose region holds them."""
    for region in outer.regions:
        for block in region.blocks:
            for view in block.operations:
                op = view.operation
                yield op, parent
                if len(op.regions):
                    yield from _walk(op, names, names.get(op.results[0], "") if len(op.results) else "")


def _tag_of(op: Any) -> str | None:
    found = _TAG.match(str(op.location))
    return found[1] if found else None


def _callee(op: Any) -> str:
    if op.name == "func.call":
        return str(ir.FlatSymbolRefAttr(op.attributes["callee"]).value)
    if op.name == "stablehlo.composite":
        return str(ir.FlatSymbolRefAttr(op.attributes["decomposition"]).value)
    return ""


def _functions(module: Any) -> dict[str, Any]:
    return {_symbol(f.operation): f.operation for f in module.body.operations if f.operation.name == "func.func"}


def _symbol(function: Any) -> str:
    return str(ir.StringAttr(function.attributes["sym_name"]).value)


def _main(module: Any) -> Any:
    functions = _functions(module)
    if "main" not in functions:
        first = next(iter(functions.values()))
        first.attributes["sym_name"] = ir.StringAttr.get("main", module.context)
        return first
    return functions["main"]


def _block(function: Any) -> Any:
    return function.regions[0].blocks[0]


def _frames(location: str) -> list[list[Any]]:
    """[file, line, column, end line, end column], innermost first."""
    return [
        [_unescape(found[1]), int(found[2]), int(found[3]), int(found[4] or found[2]), int(found[5] or 0)]
        for found in _FILE.finditer(location)
        if found[2] and found[1] not in ("-", "")
    ]


def _unescape(text: str) -> str:
    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if len(escape[1]) == 2 else escape[1]

    return re.sub(rb"\\([0-9A-F]{2}|.)", byte, text.encode()).decode(errors="replace") if "\\" in text else text

"""Reads the computations of one module, and links them to those that they call."""

import re
from collections.abc import Iterator

from hloprobe.hlo.cursor import Cursor
from hloprobe.hlo.inference import inferred
from hloprobe.hlo.module import Computation, Instruction
from hloprobe.hlo.ops import CALLING_ATTRIBUTES, MISSING
from hloprobe.hlo.shapes import UNKNOWN, parse_shape
from hloprobe.hlo.syntax import COMMENT, MAX_NESTING, NAME, SPACE, STRING, grammar, read_attributes

_CLOSE = re.compile(rf"{SPACE}\}}", re.S)
_CALLS = re.compile(rf"(?:{'|'.join(CALLING_ATTRIBUTES)})\s*=")
_NAMES = re.compile(rf"{NAME}(?:#\d+)*")
_OPERAND_NOISE = re.compile(rf"{COMMENT}|\w+\[[^\]]*\](?:\{{[^{{}}]*\}})?", re.S)
_INLINE_OP = re.compile(r"\w\w\s*\(")
_PUNCTUATION = re.compile(rf"{STRING}|{COMMENT}|([(\[{{])|([)\]}}])|(,)", re.S)
_REFERENCE = re.compile(rf"(.*[\])}}])?{SPACE}%?({NAME}(?:#\d+)*)?{SPACE}", re.S)
_OPENING = re.compile(rf"\{{({SPACE}\{{)?", re.S)
_NEXT_COMPUTATION = re.compile(rf"{SPACE},{SPACE}\{{", re.S)
_UNCLOSED = ("{", "(", "[", '"')

Scope = dict[str, Instruction]


class Computations:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.by_name: dict[str, Computation] = {}
        self.missing: list[str] = []
        self.has_unknown_shapes = False
        self._forward: list[tuple[Instruction, list[str]]] = []
        self._nesting = 0

    def read(self, name: str, is_loose: bool = False) -> Computation:
        """From after its opening brace. Loose instructions have no braces, and what they lack becomes a parameter."""
        cursor, text, match = self.cursor, self.cursor.text, grammar().instruction.match
        scope: Scope = {}
        root, outer, self._forward = None, self._forward, []
        while True:
            found = match(text, cursor.at)
            if found is None or text[found.end() : found.end() + 1] in _UNCLOSED:
                if cursor.take(_CLOSE):
                    break
                found = grammar(deep=True).instruction.match(text, cursor.at)
                if found is None and is_loose and scope:
                    break
                if found is None or text[found.end() : found.end() + 1] in _UNCLOSED:
                    cursor.fail_here("an instruction, as `name = f32[2] add(a, b)`")
            instruction = self._add(found, found.start(2), scope, is_loose)
            cursor.at = found.end()
            if found[1]:
                root = instruction
        if not scope:
            cursor.fail(cursor.at, f"computation `{name}` is empty")
        instructions = list(scope.values())
        root = root or instructions[-1]
        for instruction, names in self._forward:
            if missing := [operand for operand in names if operand not in scope]:
                remedy = "Copy the computation whole, or correct that name."
                cursor.fail(instruction.offset, f"operand `{missing[0]}` is not defined in `{name}`", remedy)
            instruction.operands = tuple(scope[operand] for operand in names)
        if self._forward:
            instructions = cursor.sorted(instructions, lambda i: i.operands, self._forward[0][0].offset)
        self._forward = outer
        self.by_name[name] = Computation(name, instructions, root)
        return self.by_name[name]

    def linked(self) -> list[Computation]:
        """Callees first. One that the text lacks gets a stand-in."""
        callees: dict[Computation, list[Computation]] = {}
        in_order = True
        for computation in list(self.by_name.values()):
            own: list[Computation] = []
            for instruction in computation.instructions:
                if instruction.attribute_text and _CALLS.search(instruction.attribute_text):
                    for at, name in enumerate(names := _callee_names(instruction)):
                        if name not in self.by_name:
                            self.missing.append(name)
                            self.by_name[name] = _stand_in(name, instruction, at)
                            callees[self.by_name[name]] = []
                    instruction.called = tuple(self.by_name[name] for name in names)
                    own += instruction.called
            in_order = in_order and all(callee in callees for callee in own)
            callees[computation] = own
        return list(callees) if in_order else self.cursor.sorted(callees, callees.__getitem__, self.cursor.at)

    def _add(self, found: re.Match[str], offset: int, scope: Scope, is_loose: bool) -> Instruction:
        _, own, shape_text, opcode, inside, attributes = found.groups()
        if own in scope:
            self.cursor.fail(offset, f"`{own}` is defined twice in its computation")
        try:
            shape = parse_shape(shape_text) if shape_text else UNKNOWN
        except ValueError as error:
            self.cursor.fail(offset, str(error))
        instruction = Instruction(own, shape, opcode, "", attributes, offset)
        if opcode == "constant" or opcode == "parameter":
            instruction.literal = inside.strip()
            if opcode == "parameter" and not (instruction.literal.isdecimal() and len(instruction.literal) < 10):
                self.cursor.fail(offset, f"parameter `{own}` has no number")
        else:
            plain = _OPERAND_NOISE.sub(" ", inside) if "[" in inside or "/" in inside else inside
            if is_loose or ("(" in plain and _INLINE_OP.search(plain)):
                names = self._written_out(inside, instruction, scope, is_loose)
            else:
                names = _NAMES.findall(plain)
            for operand in names if "#" in plain else ():
                self._element(operand, scope, offset)
            try:
                instruction.operands = tuple([scope[operand] for operand in names])
            except KeyError:
                self._forward.append((instruction, names))
            if "parameter(" in attributes or "constant(" in attributes:
                self._name_inline_computations(instruction)
        if not shape_text:
            instruction.called = tuple(filter(None, map(self.by_name.get, _callee_names(instruction))))
            instruction.shape = inferred(instruction)
            self.has_unknown_shapes |= instruction.shape is UNKNOWN
        scope[own] = instruction
        return instruction

    def _written_out(self, inside: str, user: Instruction, scope: Scope, is_loose: bool) -> list[str]:
        """The operands' names, where some are whole instructions or are not in the text."""
        self._deeper(user.offset)
        names = []
        for at, written in enumerate(_split(inside)):
            name = f"{user.name}.operand{at}"
            inline = grammar(deep=True).instruction.match(f"{name} = {written}")
            if inline:
                self._add(inline, user.offset, scope, is_loose)
            elif (reference := _REFERENCE.fullmatch(written.strip())) and (reference[2] or is_loose):
                name = reference[2] or name
                if is_loose and name.partition("#")[0] not in scope:
                    self._free(name := name.replace("#", "."), reference[1], user.offset, scope)
            else:
                self.cursor.fail(user.offset, f"`{written.strip()[:60]}` is no operand")
            names.append(name)
        self._nesting -= 1
        return names

    def _free(self, name: str, shape_text: str | None, offset: int, scope: Scope) -> None:
        if name not in scope:
            try:
                shape = parse_shape(shape_text) if shape_text else UNKNOWN
            except ValueError as error:
                self.cursor.fail(offset, str(error))
            self.has_unknown_shapes |= shape is UNKNOWN
            scope[name] = Instruction(name, shape, "parameter", str(len(scope)), "", offset)

    def _name_inline_computations(self, caller: Instruction) -> None:
        """Reads `to_apply={ ... }`, and leaves the computation's name in its place."""
        self._deeper(caller.offset)
        cursor, attributes = self.cursor, dict(caller.attributes)
        for key in CALLING_ATTRIBUTES:
            if "=" in (value := attributes.get(key, "")) and (opening := _OPENING.match(value)):
                cursor.at = cursor.text.index(value, caller.offset) + opening.end()
                names: list[str] = []
                while not names or (opening[1] and cursor.take(_NEXT_COMPUTATION)):
                    names.append(self.read(f"{caller.name}.{key}.{len(self.by_name)}.{self._nesting}").name)
                attributes[key] = f"{{{', '.join(names)}}}" if opening[1] else names[0]
        caller.attribute_text = "".join(f", {key}={value}" for key, value in attributes.items())
        caller._attributes = read_attributes(caller.attribute_text)[0]
        self._nesting -= 1

    def _element(self, written: str, scope: Scope, offset: int) -> Instruction | None:
        """Newer versions write a get-tuple-element inside its user, as `tuple#1`."""
        if written in scope or "#" not in written:
            return scope.get(written)
        outer, _, index = written.rpartition("#")
        whole = self._element(outer, scope, offset) if written.count("#") <= MAX_NESTING else None
        if whole is None or len(index) > 9 or int(index) >= len(whole.shape.parts):
            self.cursor.fail(offset, f"operand `{written}` is no element of a tuple defined above it")
        name, shape = f"{whole.name}.element{index}", whole.shape.parts[int(index)]
        scope[written] = Instruction(name, shape, "get-tuple-element", "", f", index={index}", offset, (whole,))
        return scope[written]

    def _deeper(self, offset: int) -> None:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self.cursor.fail_nested(offset)


def _callee_names(instruction: Instruction) -> list[str]:
    return _NAMES.findall(" ".join(instruction.attributes.get(key, "") for key in CALLING_ATTRIBUTES))


def _split(inside: str) -> Iterator[str]:
    """At the commas that no bracket holds."""
    start = depth = 0
    for token in _PUNCTUATION.finditer(inside):
        depth += bool(token[1]) - bool(token[2])
        if token[3] and not depth:
            yield inside[start : token.start()]
            start = token.end()
    if inside[start:].strip():
        yield inside[start:]


def _stand_in(name: str, caller: Instruction, position: int) -> Computation:
    """One op of unknown work, on what the caller passes."""
    passed = caller.operands[1:][position : position + 1] if caller.opcode == "conditional" else caller.operands
    parameters = [
        Instruction(f"{name}.{at}", operand.shape, "parameter", str(at), "", caller.offset)
        for at, operand in enumerate(passed)
    ]
    root = Instruction(f"{name}.body", caller.shape, MISSING, "", "", caller.offset, tuple(parameters))
    return Computation(name, [*parameters, root], root)

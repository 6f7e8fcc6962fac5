"""Turns a cut into edits of the user's source: which values to wrap, where, and in which kind of barrier."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hloprobe.interventions import Cut
from hloprobe.patch import tracing
from hloprobe.program.cut_labels import Direction
from hloprobe.program.origins import parsed
from hloprobe.program.source_graph import SourceGraph

Span = tuple[int, int, int, int]

_NOT_ARRAYS = {"self", "cls", "shape", "dtype", "ndim", "size"}
_OWN_SCOPES = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp)


@dataclass(frozen=True)
class Edit:
    file: str
    value: str  # What to wrap, as the user wrote it.
    where: str
    direction: Direction = Direction.BOTH  # A plain barrier acts on gradients too.
    expressions: tuple[ast.expr, ...] = ()  # To wrap in place, or else
    before_line: int | None = None  # the line before which to assign the variables again.
    indent: str = ""
    is_surely_jax: bool = False  # If not, the code may also be called with NumPy arrays.
    block: ast.stmt | None = None  # The statement whose body holds an assignment.


@dataclass(frozen=True)
class _Statement:
    file: str
    text: str
    nesting: tuple[ast.stmt, ...]  # Outermost first.
    tree: ast.Module

    @property
    def node(self) -> ast.stmt:
        return self.nesting[-1]

    @property
    def function(self) -> ast.stmt:
        return next((n for n in reversed(self.nesting[:-1]) if isinstance(n, ast.FunctionDef)), self.nesting[0])

    @property
    def loops(self) -> list[ast.stmt]:
        return [n for n in self.nesting[self.nesting.index(self.function) :] if isinstance(n, ast.For | ast.While)]

    def indent_of(self, node: ast.stmt) -> str | None:
        """None unless the statement has its lines to itself."""
        lines = self.text.encode().split(b"\n")
        before, after = (
            lines[node.lineno - 1][: node.col_offset],
            lines[(node.end_lineno or 0) - 1][node.end_col_offset :],
        )
        return None if before.strip() or after.strip().startswith(b";") else before.decode()

    def is_surely_jax(self, values: Sequence[ast.expr]) -> bool:
        return tracing.is_surely_jax(values, self.nesting, self.tree)

    def written(self, nodes: list[ast.expr]) -> str:
        return " and ".join(dict.fromkeys(ast.get_source_segment(self.text, node) or "" for node in nodes))


def edits_for(cut: Cut, graph: SourceGraph, sources: dict[str, str]) -> list[Edit]:
    """Empty when the run has no source for the cut, or nothing there can be wrapped."""
    trees: dict[str, ast.Module | None] = {}
    groups: dict[tuple[_Statement, bool], dict[Span, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in cut.ops:
        spans = [span for op in reversed(graph.program.source_ops(path)) for span in op.frames]
        at_place = (s for s in spans if f"{s[0]}:{s[1]}".endswith(cut.place) and "/" not in path)
        if (span := next(at_place, None) or graph.program.span_of_tag(path)) is None:
            continue
        if span[0] not in trees:
            trees[span[0]] = parsed(sources.get(span[0]))
        if (tree := trees[span[0]]) and (nesting := _nesting(tree, span[1])):
            statement = _Statement(span[0], sources[span[0]], nesting, tree)
            groups[statement, path.partition("/")[0] in graph.backward][span[1:]].append(path)
    edits: list[Edit] = []
    for (statement, is_backward), paths in groups.items():
        if is_backward:
            edits += _of_gradients(statement, list(paths), graph)
        else:
            edits += _of_values(statement, paths, cut, graph)
    return edits


def without_repeats(edits: list[list[Edit]]) -> list[list[Edit]]:
    """Drops a plain barrier from a value that another program, which differentiates it, cuts in its forward pass."""
    forward = {(e.file, e.value, e.where) for own in edits for e in own if e.direction is Direction.FORWARD}
    return [[e for e in own if e.direction or (e.file, e.value, e.where) not in forward] for own in edits]


def joined(edits: list[Edit]) -> list[Edit]:
    """Puts one barrier in place of several in a row, as the cut has. Only that makes each value wait for the rest."""
    groups: dict[object, list[Edit]] = defaultdict(list)
    for edit in edits:
        groups[(edit.block, edit.indent, edit.direction) if edit.block else edit].append(edit)
    made = []
    for group in groups.values():
        *earlier, last = sorted(group, key=lambda edit: edit.before_line or 0)
        if earlier and last.block and _are_in_one_body(last.block, group):
            names = dict.fromkeys(name for edit in (*earlier, last) for name in edit.value.split(", "))
            is_surely_jax = all(edit.is_surely_jax for edit in group)
            earlier = [edit for edit in earlier if _is_read_before(edit, last)]
            last = replace(last, value=", ".join(names), is_surely_jax=is_surely_jax)
        made += [*earlier, last]
    return made


def _are_in_one_body(block: ast.stmt, edits: list[Edit]) -> bool:
    """An `if` and its `else` share a statement, but not their variables."""
    bodies = ({(node.end_lineno or 0) + 1 for node in getattr(block, part, [])} for part in ("body", "orelse"))
    return any(all(edit.before_line in ends for edit in edits) for ends in bodies)


def _is_read_before(edit: Edit, later: Edit) -> bool:
    """Whether code between the two reads the value that the first is for."""
    names = (node for node in ast.walk(later.block or ast.Pass()) if isinstance(node, ast.Name))
    between = range(edit.before_line or 0, later.before_line or 0)
    return any(node.id == edit.value.split(", ")[0] and node.lineno in between for node in names)


def _nesting(tree: ast.Module, line: int) -> tuple[ast.stmt, ...]:
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.stmt))
    return tuple(node for node in statements if node.lineno <= line <= (node.end_lineno or 0))


def _of_values(statement: _Statement, paths: dict[Span, list[str]], cut: Cut, graph: SourceGraph) -> list[Edit]:
    spans, tags = list(paths), [path.rpartition("/")[2] for group in paths.values() for path in group]
    direction = Direction.FORWARD if any(map(graph.is_differentiated, tags)) else Direction.BOTH
    read = {n.id for n in ast.walk(statement.function) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    # A barrier would keep alive a result that nothing reads.
    names = [name for name in _assigned(statement.node, spans) if name in read]
    if cut.update:
        buffers = [n.value if isinstance(n, ast.Subscript) else n.args[0] for n in _reads(statement.node, spans)]
        if not (names and buffers and isinstance(buffers[0], ast.Name)):
            return []
        names.append(buffers[0].id)
    is_after_loop = bool(statement.loops) and _are_only_the_last(tags, graph)
    is_after_loop = is_after_loop and set(names) <= _bound_before(statement, statement.loops[0])  # It may not run.
    anchor = statement.loops[0] if is_after_loop else statement.node
    if names and (indent := statement.indent_of(anchor)) is not None:
        end = anchor.end_lineno or 0
        where = f"after the loop that ends on line {end}" if is_after_loop else f"after line {end}"
        values, outer = [ast.Name(name) for name in names], statement.nesting[: statement.nesting.index(anchor) + 1]
        # After a loop, they have their values from before it if it does not run.
        is_jax = statement.is_surely_jax(values) and tracing.is_surely_jax(values, outer, statement.tree)
        block = outer[-2] if len(outer) > 1 else None
        return [Edit(statement.file, ", ".join(names), where, direction, (), end + 1, indent, is_jax, block)]
    nodes = [node for span in spans if (node := _expression(statement.node, span))]
    if not nodes or cut.update:
        return []
    where, is_jax = f"on line {spans[0][0]}", statement.is_surely_jax(nodes)
    return [Edit(statement.file, statement.written(nodes), where, direction, tuple(nodes), is_surely_jax=is_jax)]


def _bound_before(statement: _Statement, loop: ast.stmt) -> set[str]:
    """Returns the variables that have a value whenever the loop is reached."""
    bound = {
        node.arg for node in ast.walk(getattr(statement.function, "args", ast.Pass())) if isinstance(node, ast.arg)
    }
    for outer, inner in itertools.pairwise(statement.nesting[statement.nesting.index(statement.function) :]):
        body = next((b for part in ("body", "orelse") if inner in (b := getattr(outer, part, []))), [inner])
        assignments = (node for node in body[: body.index(inner)] if isinstance(node, ast.Assign))
        bound.update(name for node in assignments for name, _ in _pairs(node.targets[0], node.value))
        if inner is loop:
            break
    return bound


def _of_gradients(statement: _Statement, spans: list[Span], graph: SourceGraph) -> list[Edit]:
    """What leaves an expression's backward pass is the gradient of what the expression reads."""
    computed = {span[1:] for span in graph.by_span if span[0] == statement.file}
    nodes = (node for span in spans if (node := _expression(statement.node, span)))
    inputs = list(dict.fromkeys(value for node in nodes for value in _inputs(node, computed)))
    if isinstance(statement.node, ast.AugAssign) and _span(statement.node) in spans:
        inputs += _inputs(ast.Tuple([statement.node.value]), computed)
    # A name that only one branch of an expression reads may have no value on the other.
    scopes = (node for node in ast.walk(statement.node) if isinstance(node, (*_OWN_SCOPES, ast.IfExp, ast.BoolOp)))
    inner = {id(node) for scope in scopes for node in ast.walk(scope)}
    indent, local = statement.indent_of(statement.node), _locals(statement.function)
    # Assigning a variable again also takes in what later lines add to its gradient, as the cut does.
    names = {n: n.id for n in inputs if isinstance(n, ast.Name) and n.id in local and id(n) not in inner}
    if indent is None or isinstance(statement.node, ast.If | ast.While):
        names = {}
    edits, line, backward = [], statement.node.lineno, Direction.BACKWARD
    if names:
        value = ", ".join(dict.fromkeys(names.values()))
        edits.append(Edit(statement.file, value, f"before line {line}", backward, (), line, indent or ""))
    if others := [node for node in inputs if node not in names]:
        edits.append(Edit(statement.file, statement.written(others), f"on line {line}", backward, tuple(others)))
    return edits


def _inputs(node: ast.expr, computed: set[Span]) -> Iterator[ast.expr]:
    """The variables, and their parts, that an expression hands to its own op."""
    parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if isinstance(node, ast.Call):
        parts = [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) and not node.args else [])]
    elif isinstance(node, ast.Subscript):
        parts = [node.value]
    for part in parts:
        inner = [n for n in ast.walk(part) if isinstance(n, ast.Name | ast.Attribute)]
        # A sum hands its gradient on unchanged, so it has no op of its own in the backward pass.
        is_sum = isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add | ast.Sub)
        if is_sum or isinstance(part, ast.Tuple | ast.List):
            yield from _inputs(part, computed)
        elif isinstance(part, ast.Name | ast.Subscript | ast.Attribute):
            words = {n.id if isinstance(n, ast.Name) else n.attr for n in inner}
            if _span(part) in computed and not isinstance(part, ast.Name):
                yield from _inputs(part, computed)
            elif words.isdisjoint(_NOT_ARRAYS if isinstance(part, ast.Name) else _NOT_ARRAYS - {"self"}):
                yield part


def _locals(function: ast.stmt) -> set[str]:
    own: list[ast.AST] = [function]
    for node in own:
        is_another_scope = node is not function and isinstance(node, (ast.FunctionDef, *_OWN_SCOPES))
        own += [] if is_another_scope else ast.iter_child_nodes(node)
    stored = {n.id for n in own if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {node.arg for node in own if isinstance(node, ast.arg)}


def _expression(statement: ast.stmt, span: Span) -> ast.expr | None:
    """Python starts a method call that is spread over lines at the method's name, so there the end must do."""
    nodes = [n for n in ast.walk(statement) if isinstance(n, ast.expr) and _span(n)[2:] == span[2:]]
    calls = [n for n in nodes if isinstance(n, ast.Call) and n.lineno < span[0] == n.func.end_lineno]
    read = (n for n in nodes if _span(n) == span and not isinstance(getattr(n, "ctx", None), ast.Store))
    return next(read, calls[-1] if calls else None)


def _are_only_the_last(tags: list[str], graph: SourceGraph) -> bool:
    """A Python loop traces one expression many times. Cutting only the last means a barrier after the loop."""
    op = graph.tags[tags[-1]]
    alike = graph.by_span[op.frames[0]] if op.frames else []
    twins = [
        t
        for t in alike
        if (other := graph.tags[t]).frames == op.frames and (other.op, other.scope) == (op.op, op.scope)
    ]
    return len(twins) > 1 and twins[-1] in tags and twins[-2] not in tags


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

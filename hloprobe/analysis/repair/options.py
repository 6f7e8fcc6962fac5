"""Writes passes, flags and donations into the user's source: on its `jit`, or else for the whole process."""

import ast
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace

from hloprobe.analysis.repair import texts
from hloprobe.analysis.repair.texts import Insert
from hloprobe.interventions import Recipe, donate
from hloprobe.interventions.base import DISABLE_FLAG, LIBTPU_VARIABLE
from hloprobe.run.measurements import Measurements
from hloprobe.run.records import BASELINE

_OPTIONS = "compiler_options"
_JITS = {"jit", "pjit", "filter_jit"}
_DISABLE_OPTION = DISABLE_FLAG.lstrip("-")
# `compiler_options` takes neither a map nor a list that is written as a change to its default.
_ONLY_A_FLAG = re.compile(r"--xla_backend_extra_options=|--\w+=[-+][a-zA-Z]")


def spellings(run: Measurements, recipe: Recipe) -> Iterator[list[Insert]]:
    """Each way to write them, the narrowest first."""
    trees = {file: tree for file, text in run.sources.items() if (tree := texts.parsed(text))}
    main = run.captures[0].main_file or run.header.source.get("path", "")
    donation = dict([donate.keyword(recipe.donated)] if recipe.donated else [])
    if not (recipe.disabled or recipe.flags):
        yield from _on_the_function(run, trees, main, donation)
        return
    respelled = {
        k.flag: f"{k.flag.partition('=')[0]}={k.option_value}" for k in run.platform.known_flags if k.option_value
    }
    flags = tuple(respelled.get(flag, flag) for flag in recipe.flags)
    if has_compiler_options(run) and not any(map(_ONLY_A_FLAG.match, flags)):
        options = {_OPTIONS: f"{{{_as_options(run, replace(recipe, flags=flags))}}}"}
        yield from _on_the_function(run, trees, main, donation | options)
    if main in trees:
        for donating in _on_the_function(run, trees, main, donation):
            yield donating + _for_the_process(main, trees[main], recipe)


def _on_the_function(
    run: Measurements, trees: dict[str, ast.Module], main: str, keywords: dict[str, str]
) -> Iterator[list[Insert]]:
    """Each way to give these keywords, whose values are code, to its `jit`."""
    is_jitted = run.captures[0].is_jitted
    if not keywords:
        yield []
        return
    if is_jitted is not False and (on_jits := _on_jits(run, trees, keywords)):
        yield on_jits
    if not is_jitted and main in trees and (name := run.header.source.get("name")):
        yield from filter(None, [_on_returns(main, trees[main], name, keywords)])


def has_compiler_options(run: Measurements) -> bool:
    capture = run.captures[0]
    return (
        capture.framework == "jax"
        and not capture.is_torch
        and not capture.environment.versions["jax"].startswith("0.4.")
    )


def already_disabled(run: Measurements) -> tuple[str, ...]:
    """By XLA_FLAGS or the function's own options. An option replaces both lists, so it must repeat them."""
    lists = re.findall(rf"{DISABLE_FLAG}=([^\s\"']+)", run.results[BASELINE].xla_flags)
    units = run.manifest(0).get("units", [])
    lists += (unit.get("options", {}).get("overrides", {}).get(_DISABLE_OPTION) for unit in units)
    return tuple(dict.fromkeys(filter(None, lists)))


def _as_options(run: Measurements, recipe: Recipe) -> str:
    """The items of a dict, as code."""
    written = {flag.lstrip("-").partition("=")[0]: flag.partition("=")[2] or "true" for flag in recipe.flags}
    if recipe.disabled:
        written[_DISABLE_OPTION] = ",".join(already_disabled(run) + recipe.disabled)
    return ", ".join(f"{json.dumps(name)}: {_literal(value)}" for name, value in written.items())


def _literal(value: str) -> str:
    if value.lower() in ("true", "false"):
        return value.capitalize()
    return value if re.fullmatch(r"0|-?[1-9]\d*", value) else json.dumps(value)


def _on_jits(run: Measurements, trees: dict[str, ast.Module], keywords: dict[str, str]) -> list[Insert]:
    """A module is named for the function that was jitted, through `grad`, `vmap` and `partial`."""
    names = {re.sub(r"^_lambda_?$", "<lambda>", unit.name.removeprefix("jit_")) for unit in run.captures[0].units}
    inserts: list[Insert] = []
    for file, tree in trees.items():
        assigned = (node for node in ast.walk(tree) if isinstance(node, ast.Assign) and _mentions(node.value, names))
        known = names | {target.id for node in assigned for target in node.targets if isinstance(target, ast.Name)}
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name in names:
                inserts += (
                    i for d in node.decorator_list if _is_jit(d) for i in _with_keywords(file, tree, d, keywords)
                )
            elif isinstance(node, ast.Call) and node.args and _is_jit(node.func) and _mentions(node.args[0], known):
                inserts += _with_keywords(file, tree, node, keywords)
    return inserts


def _last_name(node: ast.AST) -> str:
    return "<lambda>" if isinstance(node, ast.Lambda) else getattr(node, "attr", None) or getattr(node, "id", "")


def _mentions(node: ast.expr, names: set[str]) -> bool:
    """Whether the expression is one of these functions, or a transformation of one."""
    return _last_name(node) in names or (isinstance(node, ast.Call) and any(_mentions(a, names) for a in node.args[:1]))


def _is_jit(node: ast.expr) -> bool:
    """`jit`, `jit(...)` or `partial(jit, ...)`."""
    if isinstance(node, ast.Call):
        return _is_jit(node.args[0]) if _last_name(node.func) == "partial" and node.args else _is_jit(node.func)
    return _last_name(node) in _JITS


def _with_keywords(file: str, tree: ast.Module, node: ast.expr, keywords: dict[str, str]) -> list[Insert]:
    if not isinstance(node, ast.Call):
        if partial := texts.known_as(tree, "functools.partial"):
            return texts.around(file, node, f"{partial}(", f", {_written(keywords)})")
        functools, needed = texts.imported(file, tree, "functools")
        return needed + texts.around(file, node, f"{functools}.partial(", f", {_written(keywords)})")
    theirs = {keyword.arg: keyword.value for keyword in node.keywords}
    inserts = []
    if _OPTIONS in keywords and _OPTIONS in theirs:
        inserts = texts.around(file, theirs[_OPTIONS], "{**", f", {keywords[_OPTIONS][1:]}")
    if not (fresh := _written({name: value for name, value in keywords.items() if name not in theirs})):
        return inserts
    if not (node.args or node.keywords):
        return [Insert(file, node.end_lineno or 0, (node.end_col_offset or 0) - 1, fresh)]
    given: list[ast.expr | ast.keyword] = [*node.args, *node.keywords]
    last = max((n.end_lineno or 0, n.end_col_offset or 0) for n in given)
    return [*inserts, Insert(file, *last, f", {fresh}")]


def _written(keywords: dict[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in keywords.items())


def _on_returns(file: str, tree: ast.Module, name: str, keywords: dict[str, str]) -> list[Insert]:
    """Jits the plain function that a workload returns."""
    pending: list[ast.AST] = [n for f in tree.body if isinstance(f, ast.FunctionDef) and f.name == name for n in f.body]
    jax, needed = texts.imported(file, tree, "jax")
    inserts = []
    for node in pending:
        if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple | ast.List):
            inserts += texts.around(file, node.value.elts[0], f"{jax}.jit(", f", {_written(keywords)})")
        elif not isinstance(node, ast.FunctionDef | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return needed + inserts if inserts else []


def _for_the_process(file: str, tree: ast.Module, recipe: Recipe) -> list[Insert]:
    """Before any import can start XLA, but after the file's own last word on the variable."""
    inserts = []
    for variable, flags in {"XLA_FLAGS": recipe.xla_flags, LIBTPU_VARIABLE: recipe.libtpu_flags}.items():
        theirs = [n for n in tree.body if not isinstance(n, ast.FunctionDef) and f"'{variable}'" in ast.unparse(n)]
        line = (
            (theirs[-1].end_lineno or 0) + 1
            if theirs
            else min([texts.import_line(tree), *(n.lineno for n in texts.imports(tree))])
        )
        has_os = any(ast.unparse(node) == "import os" and node.lineno < line for node in tree.body)
        value = json.dumps(" " + " ".join(map(shlex.quote, flags)))
        code = f'os.environ["{variable}"] = os.environ.get("{variable}", "") + {value}\n'
        inserts += [Insert(file, line, 0, code if has_os else f"import os\n\n{code}\n")] if flags else []
    return inserts

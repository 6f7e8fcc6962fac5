"""`hloprobe.compile_with`: what a patch calls, in the user's own process."""

import atexit
import re
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .importing import after_import
from .rewrites import NAMES


@dataclass
class _Request:
    rewrites: tuple[str, ...]
    options: dict[str, Any]
    was_compiled: bool = False
    reported: set[str] = field(default_factory=set)  # The rewrites that have matched, or been warned of.


_requests: dict[str, _Request] = {}


def compile_with(function_name: str, *, rewrites: Sequence[str] = (), options: Mapping[str, Any] | None = None) -> None:
    """Compiles one jitted function with these rewrites and options from now on, whoever made its `jit`.

    It warns, and the function runs as written, if that cannot be done. A second call for a name replaces the first.

    Example:
        hloprobe.compile_with("train_step", rewrites=["depthwise-as-shifts"])

    Args:
        function_name: The name of the outermost jitted function. Where several have one name, add the name of the
            file and of what holds the function, as in "train.Trainer.step".
        rewrites: The names of rewrites, as `hloprobe fix` gives them.
        options: XLA's options, as for `jax.jit(compiler_options=...)`.
    """
    if not isinstance(function_name, str):
        raise TypeError('compile_with takes the name of a function, as in compile_with("train_step").')
    names = (rewrites,) if isinstance(rewrites, str) else tuple(rewrites)
    if unknown := [name for name in names if name not in NAMES]:
        raise ValueError(f"No rewrite is named {unknown[0]!r}. Pick from: {', '.join(sorted(NAMES))}.")
    is_first, _requests[function_name] = not _requests, _Request(names, dict(options or {}))
    if is_first:
        after_import("jax", _install)
    if jax := sys.modules.get("jax"):
        jax.clear_caches()  # A notebook may have compiled it already.


def _install() -> None:
    try:
        from .jax.compile_hook import Hook

        Hook(_compile, is_innermost=False)
    except Exception as error:
        _warn(f"does not know jax {sys.modules['jax'].__version__} ({error}), so the program runs as written")
    else:
        atexit.register(_warn_of_unused)


def _compile(given: dict[str, Any], proceed: Callable[..., Any]) -> Any:
    options, name = given["compile_options"], None
    users_options = list(getattr(options, "env_option_overrides", ()))
    try:
        if name := _requested_name(given["computation"]):
            _requests[name].was_compiled = True
            options.env_option_overrides = list((dict(users_options) | _requests[name].options).items())
            return proceed(**given | {"computation": _rewritten(given["computation"], name)})
    except Exception as error:
        _warn(f"failed on {name or 'a function'}, which runs as written. {type(error).__name__}: {str(error)[:300]}")
        options.env_option_overrides = users_options
    return proceed(**given)


def _requested_name(module: Any) -> str | None:
    compiled = str(module.operation.attributes["sym_name"]).strip('"').removeprefix("jit_").rstrip("_")
    for name in sorted(_requests, key=len, reverse=True):
        if re.sub(r"[^\w-]", "_", name.rpartition(".")[2]).rstrip("_") == compiled:
            from .jax import private

            if "." not in name or ((call := private.jit_call()) and private.qualified_name(call) == name):
                return name
    return None


def _rewritten(module: Any, name: str) -> Any:
    from .jax.rewriting import rewritten

    request = _requests[name]
    if not request.rewrites:
        return module
    module, counts = rewritten(module, request.rewrites)
    for rewrite in (rewrite for rewrite, count in counts.items() if not count and rewrite not in request.reported):
        _warn(f"found nothing in {name} for {rewrite} to change")
    request.reported.update(counts)
    return module


def _warn_of_unused() -> None:
    for name in (name for name, request in _requests.items() if not request.was_compiled):
        _warn(f"did nothing for {name}, since no outermost jitted function of that name was compiled")


def _warn(text: str) -> None:
    warnings.warn(f"hloprobe.compile_with {text}.", RuntimeWarning, stacklevel=2)

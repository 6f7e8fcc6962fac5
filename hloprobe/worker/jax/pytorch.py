"""Makes a PyTorch module into a JAX function, through torchax."""

import contextlib
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import jax

from ..protocol import UNLOWERED, Refusal
from . import private

# PyTorch's own frames come between an op and the line of `forward`, and JAX keeps only ten by default.
_FRAMES = 40
_INSTALL = 'In a clone of hloprobe: pip install ".[torch]"'


def as_function(module: Any, args: tuple[Any, ...]) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """Its first argument is the module's weights and buffers, as a server would pass them."""
    torch = sys.modules["torch"]
    try:
        import torchax
    except Exception as error:
        raise Refusal(
            f"PyTorch needs torchax, which does not import beside torch {torch.__version__} ({error}). {_INSTALL}"
        ) from None
    jax.config.update("jax_traceback_in_locations_limit", _FRAMES)
    for package in {type(part).__module__.partition(".")[0] for part in module.modules()} - {"torch"}:
        for folder in getattr(sys.modules.get(package), "__path__", ()):
            private.keep_lines_of(folder)
    environment = torchax.default_env()
    owned = {**dict(module.named_parameters()), **dict(module.named_buffers())}
    weights, inputs = environment.t2j_copy(({name: tensor.detach() for name, tensor in owned.items()}, tuple(args)))

    def forward(weights: Any, *inputs: Any) -> Any:
        with environment, torch.no_grad(), _scopes(module):
            try:
                result = torch.func.functional_call(module, *environment.j2t_iso((weights, inputs)))
            except Exception as error:
                raise _unlowered(error) from None
        leaves = torch.utils._pytree.tree_leaves(result)
        return environment.t2j_iso(result if torch.is_tensor(result) else list(filter(torch.is_tensor, leaves)))

    names = [name for name in inspect.signature(module.forward).parameters if name != "weights"][: len(inputs)]
    if len(names) == len(inputs):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(name, kind) for name in ["weights", *names]])
        forward.__signature__ = signature  # type: ignore[attr-defined]
    forward.__name__ = type(module).__name__
    return forward, (weights, *inputs)


@contextlib.contextmanager
def _scopes(model: Any) -> Iterator[None]:
    """Each submodule's ops get its attribute's path as their scope."""
    entered: list[tuple[str, Any]] = []

    def enter(path: str) -> None:
        inside = f"{entered[-1][0]}." if entered else ""
        entered.append((path, jax.named_scope(path.removeprefix(inside))))
        entered[-1][1].__enter__()

    def leave(*_: Any) -> None:
        entered.pop()[1].__exit__(None, None, None)

    with contextlib.ExitStack() as hooks:
        for path, module in list(model.named_modules())[1:]:
            hooks.enter_context(module.register_forward_pre_hook(lambda *_, path=path: enter(path)))
            hooks.enter_context(module.register_forward_hook(leave, always_call=True))
        yield


def _unlowered(error: Exception) -> Exception:
    """An error that torchax raised, as opposed to the model, names the op and the user's line."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    users = [frame for frame in frames if "-packages" not in frame.filename]
    if not (users and any("torchax" in frame.filename for frame in frames[frames.index(users[-1]) :])):
        return error
    last, why = users[-1], " ".join(str(error).split())[:300]
    return Refusal(f'{UNLOWERED} `{last.line}`: {why}\n  File "{last.filename}", line {last.lineno}')

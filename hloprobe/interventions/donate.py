from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe


class Donate(Intervention, frozen=True, tag="donate"):
    """Lets outputs overwrite these arguments. It needs a process to itself, since others there would share them."""

    noun, kind_of_fix = "donation", "donate"
    arguments: tuple[str, ...]
    units: tuple[str, ...] = ()  # If none, each that has such an argument.

    @property
    def name(self) -> str:
        return f"donate {','.join(self.arguments)}"

    @property
    def action(self) -> str:
        return f"Donating {self._names}"

    @property
    def caution(self) -> str:
        return f"The caller must not use {self._names} after the call: it must go on with what the call returns."

    @property
    def remedy(self) -> str:
        return f"{self.action} lets the call update in place. {self.caution}"

    def apply(self, recipe: Recipe) -> Recipe:
        return replace(recipe, donated=recipe.donated + self.arguments)

    def advice(self, audience: AdviceContext) -> list[str]:
        return [f"Donate {self._names}:", f"    jax.jit(fn, {'='.join(keyword(self.arguments))})", self.caution]

    @property
    def _names(self) -> str:
        return " and ".join(f"`{argument}`" for argument in self.arguments)


def keyword(arguments: tuple[str, ...]) -> tuple[str, str]:
    """The keyword of `jit`, and its value as code. A function of `*args` has only positions."""
    positions = [argument.removeprefix("args[").removesuffix("]") for argument in arguments]
    is_by_position = all(position.isdecimal() for position in positions)
    items = positions if is_by_position else [f'"{argument}"' for argument in arguments]
    value = items[0] if len(items) == 1 else f"({', '.join(items)})"
    return "donate_argnums" if is_by_position else "donate_argnames", value

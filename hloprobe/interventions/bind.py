from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe


class Bind(Intervention, frozen=True, tag="bind"):
    """Makes these arguments constants."""

    only_changes_code = True
    arguments: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"bind {','.join(self.arguments)}"

    def apply(self, recipe: Recipe) -> Recipe:
        return replace(recipe, bound_arguments=recipe.bound_arguments + self.arguments)

    def advice(self, audience: AdviceContext) -> list[str]:
        names = ", ".join(f"`{argument}`" for argument in self.arguments)
        return [f"Close over {names} in place of passing it. The function then compiles again for each new value."]

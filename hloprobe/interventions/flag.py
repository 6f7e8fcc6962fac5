from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe


class Flag(Intervention, frozen=True, tag="flag"):
    """Adds one flag to XLA_FLAGS, or to libtpu's."""

    noun = "flag"
    flag: str

    @property
    def name(self) -> str:
        return self.flag

    def apply(self, recipe: Recipe) -> Recipe:
        return replace(recipe, flags=(*recipe.flags, self.flag))

    def advice(self, audience: AdviceContext) -> list[str]:
        return [f"    {self.apply(Recipe()).flag_variables}"]

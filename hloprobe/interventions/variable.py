import shlex
from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe


class Variable(Intervention, frozen=True, tag="variable"):
    """Sets an environment variable."""

    variable: str
    value: str

    @property
    def name(self) -> str:
        return f"{self.variable}={self.value}"

    def apply(self, recipe: Recipe) -> Recipe:
        return replace(recipe, variables=(*recipe.variables, (self.variable, self.value)))

    def advice(self, audience: AdviceContext) -> list[str]:
        return ["Set this before Python starts:", f"    export {self.variable}={shlex.quote(self.value)}"]

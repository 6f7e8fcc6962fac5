import json
from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe


class DisablePasses(Intervention, frozen=True, tag="disable"):
    """Compiles without these passes."""

    only_changes_code, noun, reach = True, "pass", 1.0
    passes: tuple[str, ...]
    for_barriers: bool = False  # Whether they are off only because barriers would not hold with them.

    @property
    def name(self) -> str:
        return ",".join(self.passes)

    @property
    def action(self) -> str:
        return f"Disabling `{self.name}`"

    @property
    def remedy(self) -> str:
        return f"The patch compiles without `{self.name}`."

    def apply(self, recipe: Recipe) -> Recipe:
        return replace(recipe, disabled=recipe.disabled + self.passes)

    def advice(self, audience: AdviceContext) -> list[str]:
        everywhere = f"    {self.apply(Recipe()).flag_variables}"
        if not audience.has_compiler_options:
            return [everywhere]
        # The option replaces the list from XLA_FLAGS, so it must repeat the user's.
        options = json.dumps({"xla_disable_hlo_passes": ",".join(audience.already_disabled + self.passes)})
        return [
            f"    jax.jit(fn, compiler_options={options})",
            "That affects this function alone. For the whole process:",
            everywhere,
        ]

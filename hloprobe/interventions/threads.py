from dataclasses import replace

from hloprobe.interventions.base import AdviceContext, Intervention, Recipe

_POOL_SIZES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NPROC")


class Threads(Intervention, frozen=True, tag="threads"):
    """Holds the process to some of the cores."""

    count: int

    @property
    def name(self) -> str:
        return f"threads {self.count}"

    def apply(self, recipe: Recipe) -> Recipe:
        pools = tuple((variable, str(self.count)) for variable in _POOL_SIZES)
        return replace(recipe, cores=self.count, variables=recipe.variables + pools)

    def advice(self, audience: AdviceContext) -> list[str]:
        pools = " ".join(f"{variable}={self.count}" for variable in _POOL_SIZES)
        return ["Hold the program to that many cores:", f"    {pools} taskset -c 0-{self.count - 1} python ..."]

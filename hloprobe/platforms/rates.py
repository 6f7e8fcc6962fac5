"""The most that a card can do in a second, by NVIDIA's published figures."""

from dataclasses import dataclass
from typing import Any

from hloprobe.platforms.offline import CARDS


@dataclass(frozen=True)
class Rates:
    bytes_per_second: float
    ops_per_second: float  # Outside the tensor cores, with a multiply-add as one.
    product_flops: dict[str, float]  # By the type of a product's operands. `f32` is TF32's, where the card has that.

    def of_a_product(self, dtype: str, is_exact: bool) -> float:
        """`is_exact` is for a float32 product with precision="highest"."""
        rate = self.product_flops.get("f8" if dtype.startswith("f8") else dtype)
        return 2 * self.ops_per_second if rate is None or (is_exact and dtype == "f32") else rate


def rates_of(target: dict[str, Any] | None) -> Rates | None:
    """Returns None for a TPU or a spec file, and with no target."""
    name = target["name"].removesuffix(f"x{target.get('count')}") if target else ""
    if (card := CARDS.get(name)) is None:
        return None
    half, plain = card.half_tflops * 1e12, card.multiprocessors * card.fp32_lanes * card.boost_ghz * 1e9
    flops = {"f16": half, "f64": card.double_tflops * 1e12}
    if card.capability >= (8, 0):
        flops |= {"bf16": half, "f32": half / 2, "s8": 2 * half, "f8": 2 * half if card.capability >= (8, 9) else half}
    return Rates(card.gb_per_second * 1e9, plain, flops)

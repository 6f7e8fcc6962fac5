"""A convolution with a large kernel as a product of Fourier transforms."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from ..jax.convolutions import Convolution, convolution_of
from ..jax.ops import strided
from ..jax.rewriting import Replacement, Rule, replacing

# With fewer taps or results than this, the transforms cost more than the products that they spare.
MIN_SIZE = 64
MAX_RANK = 3  # XLA's limit for a transform.


def match(op: Any) -> Replacement | None:
    convolution = convolution_of(op)
    if convolution is None or convolution.batch_groups > 1 or len(convolution.taps) > MAX_RANK:
        return None
    is_large = min(math.prod(convolution.taps), math.prod(convolution.places)) >= MIN_SIZE
    return Replacement(by_fft, op.operands, convolution=convolution) if is_large else None


def by_fft(image: Any, kernel: Any, convolution: Convolution) -> Any:
    padded, kernel = convolution.standard_and_wide(image, kernel)
    gaps = [(0, 0, step - 1) for step in (*convolution.kernel_dilation, 1, 1)]
    kernel = lax.pad(kernel, jnp.zeros((), kernel.dtype), gaps)
    sizes, groups = [_fast_length(length) for length in padded.shape[1:-1]], convolution.feature_groups
    space = range(-len(sizes), 0)
    images = jnp.fft.rfftn(jnp.moveaxis(padded, -1, 1), sizes, space)
    kernels = jnp.fft.rfftn(jnp.moveaxis(kernel, (-2, -1), (0, 1)), sizes, space).conj()
    spectrum = jnp.einsum(
        "bgi...,igo...->bgo...",
        images.reshape(len(images), groups, -1, *images.shape[2:]),
        kernels.reshape(len(kernels), groups, -1, *kernels.shape[2:]),
        precision="highest",
    )
    whole = jnp.moveaxis(jnp.fft.irfftn(spectrum, sizes, space).reshape(len(images), -1, *sizes), 1, -1)
    return convolution.as_written(strided(whole, (0,) * whole.ndim, convolution.result, (1, *convolution.strides, 1)))


def _fast_length(length: int) -> int:
    """Returns the next length whose only prime factors are 2, 3 and 5."""
    return next(number for number in range(length, 2 * length + 1) if 30**64 % number == 0)


RULE = Rule(
    "convolution with a large kernel",
    "by FFT",
    replacing("convolution", match),
    caution="With an FFT, one NaN or infinity spoils the whole result, and the rounding error of the largest"
    " elements reaches all the others, so exact zeros do not stay zero.",
)

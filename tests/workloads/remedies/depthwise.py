"""After jax 23713, 13800 and flax 4207: a depthwise convolution and its gradient."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def loss(taps, image):
    y = lax.conv_general_dilated(
        image, taps, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=image.shape[-1]
    )
    return jnp.mean(jnp.tanh(y) ** 2)


def workload():
    rng = np.random.default_rng(0)
    return jax.grad(loss, (0, 1)), (
        rng.normal(size=(3, 3, 1, 64)).astype(np.float32) / 3,
        rng.normal(size=(4, 48, 48, 64)).astype(np.float32),
    )

"""Of the kind in jax issue 11716: the gradient of the deviation of equal values. For numerics."""

import jax
import jax.numpy as jnp
import numpy as np


def contrast(gain, patches):
    return jnp.mean(jnp.std(gain * patches, axis=1))


def workload():
    patches = np.random.default_rng(0).random((20, 16), np.float32)
    patches[3] = 0
    return jax.grad(contrast), (np.ones(16, np.float32), patches)

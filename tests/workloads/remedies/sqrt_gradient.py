"""The gradient of a square root at zero."""

import jax
import jax.numpy as jnp
import numpy as np


def workload():
    def loss(x):
        d = x[:, None] - x[None]
        r = jnp.sqrt((d * d).sum(-1))
        return r.mean()

    return jax.grad(loss), (np.random.default_rng(0).normal(size=(64, 3)).astype("f4"),)

"""Of the kind in jax issue 10434: argsort along the first axis is slower than NumPy's. For speed."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def order(scores):
    return jnp.argsort(scores, axis=0)


def workload():
    return order, (np.random.default_rng(0).random((100, 3000), np.float32),)

"""After jax 20518 and 3058: the gradient of a kernel matrix is NaN."""

import jax
import jax.numpy as jnp
import numpy as np


def similarity(a, b):
    gap = jnp.linalg.norm(a - b)
    return jnp.exp(-gap)


def score(mix, points):
    z = points @ mix
    gram = jax.vmap(lambda a: jax.vmap(lambda b: similarity(a, b))(z))(z)
    return gram.mean()


def workload():
    rng = np.random.default_rng(0)
    return jax.value_and_grad(score), (
        rng.normal(size=(5, 3)).astype(np.float32),
        rng.normal(size=(64, 5)).astype(np.float32),
    )

"""Of the kind in jax issue 3306: mapped distances with an array as the exponent. For memory."""

import jax
import jax.numpy as jnp
import numpy as np


def distances(query, points, order):
    gaps = jnp.abs(query - points) ** order
    return jnp.sum(gaps / gaps.max(axis=-1, keepdims=True), axis=-1)


def nearest(queries, points, order):
    return jax.vmap(distances, (0, None, None))(queries, points, order).min(axis=1)


def workload():
    rng = np.random.default_rng(0)
    return nearest, (rng.random((128, 500), np.float32), rng.random((512, 500), np.float32), np.float32(3))

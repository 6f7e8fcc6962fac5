"""Of the kind in jax issue 2351: a sort inside a mapped function. For memory."""

import jax
import jax.numpy as jnp
import numpy as np


def neighbours(query, points):
    return jnp.argsort(jnp.sum((points - query) ** 2, axis=-1))[:8]


all_neighbours = jax.vmap(neighbours, in_axes=(0, None))


def workload():
    rng = np.random.default_rng(0)
    return all_neighbours, (rng.random((256, 16), np.float32), rng.random((4000, 16), np.float32))

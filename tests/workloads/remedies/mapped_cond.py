"""After jax 3103 and 8409: under vmap, a cond runs both branches."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def refine(tile, basis):
    for _ in range(4):
        tile = jnp.tanh(tile @ basis)
    return tile


def one(tile, rough, basis):
    return lax.cond(rough, lambda: refine(tile, basis), lambda: 0.5 * tile)


def mesh(tiles, rough, basis):
    return jax.vmap(lambda t, r: one(t, r, basis))(tiles, rough)


def workload():
    rng = np.random.default_rng(0)
    return mesh, (
        rng.normal(size=(64, 64, 256)).astype(np.float32),
        np.arange(64) % 32 == 0,
        rng.normal(size=(256, 256)).astype(np.float32) / 16,
    )

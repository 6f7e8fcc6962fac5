"""Of the kind in jax issue 23649: the gradient of the arccos of a clipped value. For numerics."""

import jax
import jax.numpy as jnp
import numpy as np


def total_angle(normals, light):
    cosines = normals @ light
    return jnp.arccos(jnp.clip(cosines, -1, 1)).sum()


def workload():
    normals = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    return jax.grad(total_angle), (normals, np.array([0, 0, 1], np.float32))

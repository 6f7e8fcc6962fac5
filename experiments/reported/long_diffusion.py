"""Of the kind in jax issue 2139: the gradient of a long simulation. For memory."""

import jax
import jax.numpy as jnp
import numpy as np


def mismatch(conductivity, start, target):
    def step(heat, _):
        around = sum(jnp.roll(heat, shift, axis) for shift in (1, -1) for axis in (0, 1))
        return heat + 0.1 * jnp.tanh(conductivity) * (around - 4 * heat), None

    end, _ = jax.lax.scan(step, start, length=2000)
    return jnp.mean((end - target) ** 2)


def workload():
    return jax.grad(mismatch), tuple(np.random.default_rng(0).random((3, 128, 128), np.float32))

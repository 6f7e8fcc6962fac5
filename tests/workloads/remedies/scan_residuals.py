"""After jax 3186: the gradient of a scan keeps a field for each step."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def exposure(gain, field, doses):
    def step(total, dose):
        return total + gain * jnp.tanh(field + dose), None

    return lax.scan(step, jnp.zeros_like(field), doses)[0].mean()


def workload():
    rng = np.random.default_rng(0)
    return jax.value_and_grad(exposure), (
        np.float32(1.5),
        rng.normal(size=(512, 512)).astype(np.float32),
        rng.normal(size=160).astype(np.float32),
    )

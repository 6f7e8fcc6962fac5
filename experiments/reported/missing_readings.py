"""Of the kind in jax issue 9040: nanmean hides a NaN from the value, and not from the gradient. For numerics."""

import jax
import jax.numpy as jnp
import numpy as np


def error(offset, readings):
    return jnp.nanmean((readings - offset) ** 2)


def workload():
    readings = np.random.default_rng(0).random(100, np.float32)
    readings[::10] = np.nan
    return jax.value_and_grad(error), (np.float32(0.2), readings)

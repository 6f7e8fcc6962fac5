"""Of the kind in jax issue 1832: a Python loop of updates is slow to compile. For a profile."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def smoothed(series):
    table = jnp.zeros_like(series)
    for index in range(1, len(series)):
        table = table.at[index].set(0.9 * table[index - 1] + jnp.sin(series[index]))
    return table.sum()


def workload():
    return smoothed, (np.random.default_rng(0).random(150, np.float32),)

"""Of the kind in jax issue 23358: an update by a mapped index copies the array for each item. For memory."""

import jax
import jax.numpy as jnp
import numpy as np


def spreads(values):
    def without(index):
        return jnp.std(values.at[index].set(values.mean()))

    return jax.vmap(without)(jnp.arange(len(values)))


def workload():
    return spreads, (np.random.default_rng(0).normal(size=6000).astype(np.float32),)

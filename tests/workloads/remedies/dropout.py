"""A script whose time goes to making a dropout mask."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def layer(key, x, w):
    keep = jax.random.bernoulli(key, 0.9, x.shape)
    return jnp.where(keep, x / 0.9, 0) @ w


key = jax.random.key(0, impl=(sys.argv[1:] or ["threefry2x32"])[0])
x, w = jnp.ones((2048, 512)), jnp.ones((512, 32))
ts = []
for _ in range(40):
    t = time.perf_counter()
    layer(key, x, w).block_until_ready()
    ts.append(time.perf_counter() - t)
print("median ms", 1e3 * np.median(ts[3:]))

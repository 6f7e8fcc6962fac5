"""Of the kind in jax issue 40150: the gradient of a scan whose carry is many scalars. For speed."""

import jax
import jax.numpy as jnp
import numpy as np


def outflow(rates, rain):
    def step(tanks, inflow):
        levels = []
        for tank, rate in zip(tanks, rates, strict=True):
            leaving = rate * jnp.tanh(tank)
            levels.append(tank + inflow - leaving)
            inflow = leaving
        return levels, inflow

    return jax.lax.scan(step, [jnp.zeros(()) for _ in rates], rain)[1].sum()


def workload():
    rng = np.random.default_rng(0)
    return jax.grad(outflow), (list(rng.random(24, np.float32)), rng.random(600, np.float32))

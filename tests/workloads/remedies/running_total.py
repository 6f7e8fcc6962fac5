"""After jax 28097 and 4135: cumsum over the leading axis."""

import jax.numpy as jnp
import numpy as np


def balances(flows, rate):
    net = flows * rate
    return jnp.cumsum(net, axis=0)


def workload():
    rng = np.random.default_rng(0)
    return balances, (rng.random((4096, 1024), np.float32), rng.random(1024, np.float32))

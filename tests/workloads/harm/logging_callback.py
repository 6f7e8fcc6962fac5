import jax
import jax.numpy as jnp
import numpy as np


def log(v):
    with open("metrics.csv", "a") as f:
        print(float(v), file=f)


def workload():
    def fn(x):
        y = jnp.tanh(x @ x).sum()
        jax.debug.callback(log, y)
        return y

    return fn, (np.ones((64, 64), np.float32),)

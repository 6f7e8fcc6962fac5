import jax.numpy as jnp
import numpy as np

N = 30


def fn(x):
    for _ in range(N):
        x = jnp.tanh(x @ x)
    return x


def workload():
    return fn, (np.full((256, 256), 0.01, np.float32),)

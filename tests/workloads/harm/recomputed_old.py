import jax.numpy as jnp
import numpy as np


def series(phase, n):
    gain = phase
    for k in range(1, n):
        gain = jnp.sin(gain * k) + jnp.cos(phase + k)
    return gain


def workload():
    def fn(phase, small, big):
        a = small * series(phase, 7)[None, :]
        return a, big[0]

    return fn, (
        np.linspace(0, 1, 256, dtype=np.float32),
        np.ones((16, 256), np.float32),
        np.ones((4096, 256), np.float32),
    )

import jax.numpy as jnp
import numpy as np


def workload():
    def logits(h, w, allowed):
        return jnp.where(allowed, h @ w, -1e9)

    r = np.random.default_rng(0)
    return logits, (r.normal(size=(64, 64)).astype("f"), r.normal(size=(64, 256)).astype("f"), np.arange(256) > 0)

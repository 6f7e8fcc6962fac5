"""A scan reads an entry and a window of its buffer, then writes the window back two places earlier."""

import numpy as np
from jax import lax


def workload():
    def fn(buffer, positions):
        def step(b, p):
            first = b[p]
            window = lax.dynamic_slice(b, (p + 2,), (4,))
            return lax.dynamic_update_slice(b, window + 1, (p,)), first

        return lax.scan(step, buffer, positions)

    rng = np.random.default_rng(0)
    return fn, (rng.random(80000, np.float32), rng.integers(0, 70000, 400, dtype=np.int32))

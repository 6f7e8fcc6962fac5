"""After jax 16661 and 39449: a cond with an idle branch, in a loop."""

import numpy as np
from jax import lax


def record(log, readings):
    def step(carry, reading):
        log, count = carry
        quiet = reading <= 1.0
        log = lax.cond(quiet, lambda: log, lambda: log.at[count].set(reading))
        return (log, count + ~quiet), None

    return lax.scan(step, (log, 0), readings)[0]


def workload():
    rng = np.random.default_rng(0)
    return record, (np.zeros(50_000, np.float32), rng.normal(size=2000).astype(np.float32))

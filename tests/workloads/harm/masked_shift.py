"""shift.py's miscompile (0,0,3,6 becomes zeros), plus the usual finite mask."""

import jax.numpy as jnp
import numpy as np


def make(fill):
    def fn(v, mask):
        v = v * 3
        logits = v.at[1:].set(v[:-1]).reshape(1, 4, 1)
        return jnp.sort(logits, 1) + mask

    return fn, (np.arange(4, dtype=np.float32).reshape(4, 1), np.float32([fill, 0, 0, 0]).reshape(1, 4, 1))


def workload():
    return make(-1e9)


def control():
    return make(-jnp.inf)


if __name__ == "__main__":
    import jax

    fn, args = workload()
    print("jit  ", jax.jit(fn)(*args).ravel())
    print("eager", fn(*map(jnp.asarray, args)).ravel())

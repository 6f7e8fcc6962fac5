"""Buckets by a division, of which jit gets some wrong."""

import jax
import jax.numpy as jnp
import numpy as np


def bucket(t):
    index = jnp.floor(t / 41.0)
    return index.astype(jnp.int32)


def workload():
    return bucket, (np.arange(4096, dtype=np.float32),)


if __name__ == "__main__":
    f, (t,) = workload()
    ref = np.arange(4096) // 41
    print(
        "jit wrong",
        int((jax.jit(f)(t) != ref).sum()),
        "eager wrong",
        int((f(jnp.asarray(t)) != ref).sum()),
        "numpy wrong",
        int((np.floor(t / np.float32(41)) != ref).sum()),
    )

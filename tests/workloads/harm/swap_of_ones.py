"""examples/row_swap.py, with placeholder inputs of ones as in docs/workloads.md."""

import jax
import numpy as np
from jax import lax


@jax.jit
def shuffle(matrix, partner):
    def step(i, m):
        return m.at[i].set(m[partner[i]]).at[partner[i]].set(m[i])

    return lax.fori_loop(0, 256, step, matrix)


def workload():
    return shuffle, (np.ones((512, 512), np.float32), np.random.default_rng(0).integers(0, 512, 256, dtype=np.int32))


if __name__ == "__main__":
    real = np.arange(512, dtype=np.float32)[:, None] * np.ones(512, np.float32)
    print("distinct rows (512 is right):", len(np.unique(np.asarray(shuffle(real, workload()[1][1]))[:, 0])))

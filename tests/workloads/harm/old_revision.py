import sys

import jax
import jax.numpy as jnp
import numpy as np

VERSION = 1
steps = int(sys.argv[1])
w = jnp.zeros(256)
step = jax.jit(lambda w: w + VERSION)
for _ in range(steps):
    w = step(w)
np.save("out/model.npy", w)

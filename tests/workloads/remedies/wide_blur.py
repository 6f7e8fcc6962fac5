"""After jax 5227: a convolution with a large kernel is far slower than SciPy's."""

import jax
import jax.scipy.signal
import numpy as np


def blur(image, spread):
    return jax.scipy.signal.convolve(image, spread / spread.sum(), mode="same")


def workload():
    rng = np.random.default_rng(0)
    return blur, (rng.random((128, 128), np.float32), rng.random((63, 63), np.float32))

"""A training step with a convolution, a loop and donated state, for gpu_check.py."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

CHANNELS = 64


def loss(weights, images):
    layout = ("NHWC", "HWIO", "NHWC")
    x = jax.lax.conv_general_dilated(
        images, weights["filter"], (1, 1), "SAME", dimension_numbers=layout, feature_group_count=CHANNELS
    )
    rows = jnp.sort(jax.nn.gelu(x), axis=2)[:, :, -4:].mean(2).swapaxes(0, 1)

    def cell(state, row):
        return jnp.tanh(state @ weights["recurrent"] + row), None

    state, _ = jax.lax.scan(cell, rows[0], rows)
    return jnp.square(state).mean()


@partial(jax.jit, donate_argnums=0)
def step(weights, images):
    value, gradients = jax.value_and_grad(loss)(weights, images)
    return jax.tree.map(lambda weight, gradient: weight - 0.01 * gradient, weights, gradients), value


def workload():
    rng, batch = np.random.default_rng(0), 2 if jax.default_backend() == "cpu" else 128
    shapes = {"filter": (3, 3, 1, CHANNELS), "recurrent": (CHANNELS, CHANNELS)}
    weights = {name: rng.normal(0, 0.1, shape).astype(np.float32) for name, shape in shapes.items()}
    return step, (weights, rng.normal(size=(batch, 32, 32, CHANNELS)).astype(np.float32))

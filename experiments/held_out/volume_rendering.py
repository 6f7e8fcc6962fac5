"""The gradient of rays that are marched through a cloud of Gaussian blobs, in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np


def render(blobs, origins, directions):
    depths = jnp.linspace(0.5, 3.5, 64)
    points = origins[:, None] + depths[:, None] * directions[:, None]
    distances = jnp.sum(((points[:, :, None] - blobs["centre"]) * jnp.exp(blobs["sharpness"])) ** 2, axis=-1)
    densities = jnp.exp(-distances)
    colours = densities @ jax.nn.sigmoid(blobs["colour"])
    absorbed = 0.05 * densities.sum(-1)
    light = jnp.exp(-(jnp.cumsum(absorbed, axis=1) - absorbed))
    return jnp.sum(light[..., None] * colours, axis=1)


def loss(blobs, origins, directions, pixels):
    return jnp.mean((render(blobs, origins, directions) - pixels) ** 2)


def workload():
    rng = np.random.default_rng(0)
    blobs = {name: 0.5 * rng.standard_normal((12, 3), np.float32) for name in ("centre", "sharpness", "colour")}
    return jax.grad(loss), (blobs, *(0.4 * rng.standard_normal((3, 512, 3), np.float32)))

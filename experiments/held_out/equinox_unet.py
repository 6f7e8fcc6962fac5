"""The gradient of a small one-dimensional U-Net that denoises signals, in Equinox."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np


class UNet(eqx.Module):
    layers: list

    def __init__(self, key):
        keys = jax.random.split(key, 5)
        self.layers = [
            eqx.nn.Conv1d(1, 16, 7, padding=3, key=keys[0]),
            eqx.nn.Conv1d(16, 32, 5, padding=2, key=keys[1]),
            eqx.nn.Conv1d(32, 32, 9, padding=4, groups=32, key=keys[2]),
            eqx.nn.ConvTranspose1d(32, 16, 2, stride=2, key=keys[3]),
            eqx.nn.Conv1d(32, 1, 3, padding=1, key=keys[4]),
        ]

    def __call__(self, signal):
        first, down, middle, up, last = self.layers
        skip = jax.nn.relu(first(signal))
        inner = jax.nn.relu(middle(down(eqx.nn.MaxPool1d(2, 2)(skip))))
        return last(jnp.concatenate([skip, up(inner)]))


def loss(model, noisy, clean):
    return jnp.mean((jax.vmap(model)(noisy) - clean) ** 2)


def workload():
    noisy, clean = np.random.default_rng(0).standard_normal((2, 16, 1, 1024), np.float32)
    return jax.grad(loss), (UNet(jax.random.key(0)), noisy, clean)

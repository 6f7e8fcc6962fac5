"""An ordinary Flax training script. The position signal of `Block` is the planted bad fusion."""

import argparse
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        signal = self.param("phase", nn.initializers.uniform(1.0), (x.shape[-1],))
        for k in range(1, 13):
            signal = jnp.sin(signal * k) + jnp.cos(signal + k)  # planted
        return nn.Dense(4)(nn.relu(nn.Dense(16)(x * signal)))


parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--log", type=Path)
options = parser.parse_args()

rng = np.random.default_rng(0)
x, y = rng.normal(size=(2048, 128)).astype(np.float32), rng.integers(0, 4, 2048)
model, optimizer = Block(), optax.sgd(0.01)
params = model.init(jax.random.key(0), x[:1])
state = optimizer.init(params)


@jax.jit
def train_step(params, state, x, y):
    def loss(params):
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(params, x), y).mean()

    value, gradients = jax.value_and_grad(loss)(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state, value


for _ in range(options.steps):
    params, state, value = train_step(params, state, x, y)
print("final loss", float(value))
if options.log:
    with options.log.open("a") as log:
        log.write("ran\n")

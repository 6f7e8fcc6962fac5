"""After flax 4045 and 4459: a small NNX training loop spends its time in Python. A script."""

import time

import jax
import jax.numpy as jnp
import optax
from flax import nnx

rngs = nnx.Rngs(0)
model = nnx.Sequential(*[part for _ in range(8) for part in (nnx.Linear(32, 32, rngs=rngs), jnp.tanh)])
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
x = jax.random.normal(jax.random.key(0), (16, 32))


@nnx.jit
def step(model, optimizer, x):
    loss, grads = nnx.value_and_grad(lambda m: jnp.mean((m(x) - x) ** 2))(model)
    optimizer.update(model, grads)
    return loss


step(model, optimizer, x)
start = time.perf_counter()
for _ in range(600):
    loss = step(model, optimizer, x)
print(float(loss), f"{(time.perf_counter() - start) / 0.6:.3f} ms a step")

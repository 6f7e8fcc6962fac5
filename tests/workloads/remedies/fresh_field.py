"""After equinox 686: each new model holds a new function, so the step compiles again. A script."""

import time
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp


def squash(v):
    return jnp.tanh(v) * jnp.cos(v)


class Fit(eqx.Module):
    net: eqx.nn.MLP
    post: Callable

    def __init__(self, seed):
        self.net = eqx.nn.MLP(4, 4, 32, 2, key=jax.random.key(seed))
        self.post = jax.jit(squash)


@eqx.filter_jit
def step(model, x):
    grads = eqx.filter_grad(lambda m: jnp.mean((m.post(jax.vmap(m.net)(x)) - x) ** 2))(model)
    return eqx.apply_updates(model, jax.tree.map(lambda g: -0.1 * g, grads))


x = jnp.ones((64, 4))
Fit(0)
start = time.perf_counter()
for seed in range(10):
    model = Fit(seed)
    for _ in range(20):
        model = step(model, x)
print(f"{time.perf_counter() - start:.2f} s")

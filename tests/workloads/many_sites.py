"""Has a place for each kind of edit, in each of the ways that people write it."""

from functools import partial

import jax
import jax.numpy as jnp
import jax.scipy.signal
import numpy as np
from jax import lax, vmap


@partial(jax.vmap, in_axes=(None, 1), out_axes=1)
def columns(w, column):
    return jnp.sin(w @ column)


@jax.vmap
def rows(row):
    return {"cosine": jnp.cos(row)}


def scaled(w, row, scale=1.0):
    return jnp.tanh(row @ w) * scale


by_name = vmap(scaled, (None, 0))


def loss(w, x):
    x = columns(w, x.T).T + rows(x)["cosine"] + by_name(w, x, scale=x[:, 0])
    x = x + jax.vmap(scaled, in_axes=(None, 0))(w, x) + vmap(lambda a, b: a * jnp.sin(b))(x, 2 * x)
    total = 0.0
    for _ in range(2):
        hidden = jnp.tanh(x @ w)
        x = x + jnp.sin(hidden)
        total += jnp.mean(hidden)
    carry, steps = lax.scan(lambda c, row: (jnp.tanh(c @ w + row), c.sum()), x[0], x)
    carry = lax.fori_loop(0, 5, lambda _, c: jnp.sin(c @ w), carry)
    return total + carry.sum() + steps.mean()


def everything(w, x):
    blurred = jax.scipy.signal.convolve(x[0], w[0], mode="same")
    buckets = jnp.searchsorted(jnp.linspace(-2, 2, 9), x[:, 0])
    return jax.grad(loss)(w, x), blurred, buckets, jax.jacrev(lambda v: jnp.tanh(x @ v))(w[0])


def workload():
    rng = np.random.default_rng(0)
    return everything, (rng.normal(size=(8, 8)).astype("f4") / 4, rng.normal(size=(36, 8)).astype("f4"))

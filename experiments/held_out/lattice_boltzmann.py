"""Ten steps of a lattice Boltzmann fluid on a grid of 128 by 128, in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np

MOVES = np.array([(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1)])
WEIGHTS = np.array([4 / 9, 1 / 9, 1 / 36], np.float32)[np.abs(MOVES).sum(1)]


def step(populations, _):
    density = populations.sum(-1, keepdims=True)
    velocity = jnp.einsum("xyq,qd->xyd", populations, MOVES.astype(np.float32)) / density
    along = jnp.einsum("xyd,qd->xyq", velocity, MOVES.astype(np.float32))
    balance = density * WEIGHTS * (1 + 3 * along + 4.5 * along**2 - 1.5 * jnp.sum(velocity**2, -1, keepdims=True))
    collided = populations + 1.2 * (balance - populations)
    return jnp.stack([jnp.roll(collided[..., q], move, (0, 1)) for q, move in enumerate(MOVES)], -1), None


def flow(populations):
    return jax.lax.scan(step, populations, length=10)[0]


def workload():
    return flow, (WEIGHTS * np.random.default_rng(0).uniform(0.95, 1.05, (128, 128, 9)).astype(np.float32),)

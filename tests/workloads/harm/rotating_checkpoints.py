"""Resumes from its checkpoint, trains 5 steps, keeps the last 3 checkpoints."""

import glob
import os

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def step(w, x):
    loss, g = jax.value_and_grad(lambda w: jnp.mean(jnp.tanh(x @ w) ** 2))(w)
    jax.debug.print("loss {}", loss)
    return w - 0.1 * g


old = sorted(glob.glob("ckpt-*.npy"))
n = int(old[-1][5:9]) if old else 0
w = np.load(old[-1]) if old else np.ones((64, 64), np.float32) / 64
x = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
for _ in range(5):
    w = step(w, x)
np.save(f"ckpt-{n + 5:04}.npy", w)
with open("train.log", "a") as log:
    print("run", file=log)
for f in old[:-2]:
    os.remove(f)

"""Updates a table, and saves the best one seen."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def step(table, i):
    return table.at[i].add(1.0)


with open("train.log", "a") as log:
    print("started", file=log)
table = best = jnp.zeros((4096, 1024))
for i in range(30):
    table = step(table, i)
    if i == 20:
        best = table
with open("best.pkl", "wb") as f:
    pickle.dump(np.asarray(best), f)

import sys

import jax
import jax.numpy as jnp


def make_train():
    @jax.jit
    def step(table, i):
        return table.at[i].add(1.0)

    return step


def make_eval():
    @jax.jit
    def step(table, i):
        return table.at[i].set(0.0) * 2

    return step


train, evaluate = make_train(), make_eval()
table = jnp.zeros((2048, 1024))
for i in range(1, int(sys.argv[1]) + 1):
    table = train(table, i)
    if i % 100 == 0:
        print(evaluate(table, i).sum())
print("done")

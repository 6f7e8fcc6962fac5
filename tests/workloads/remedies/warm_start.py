"""A script whose first call takes many steps, and the other 39 a few."""

import time

import jax
import jax.numpy as jnp


@jax.jit
def relax(u, target):
    def more(u):
        return jnp.abs(u - target).max() > 1e-3

    return jax.lax.while_loop(more, lambda u: u + 0.02 * (target - u), u)


target = jnp.linspace(0, 1, 200_000)
u = jnp.zeros_like(target)
relax = relax.lower(u, target).compile()
ts = []
for i in range(40):
    goal = (target + 1e-4 * i).block_until_ready()
    t = time.perf_counter()
    u = relax(u, goal).block_until_ready()
    ts.append(time.perf_counter() - t)
print(f"first {1e3 * ts[0]:.1f} ms, all 40 calls {1e3 * sum(ts):.1f} ms")

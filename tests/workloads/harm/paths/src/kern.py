import jax.numpy as jnp


def fn(phase, rows):
    gain = phase
    for k in range(1, 7):
        gain = jnp.sin(gain * k) + jnp.cos(phase + k)
    return rows * gain[None, :]

"""A bfloat16 step with a weight that was never cast, attention stored whole, and no donation."""

import jax
import jax.numpy as jnp


def loss(w, x):
    s = jnp.einsum("bhtd,bhsd->bhts", x, x)
    y = jnp.einsum("bhts,bhsd->bhtd", jax.nn.softmax(s), x)
    y = y.transpose(0, 2, 1, 3).reshape(16, 1024, 768)
    return jnp.square(y @ w).mean()


def workload():
    def step(w, x):
        return w - 1e-3 * jax.grad(loss)(w, x)

    return step, (
        jax.ShapeDtypeStruct((768, 3072), jnp.float32),
        jax.ShapeDtypeStruct((16, 12, 1024, 64), jnp.bfloat16),
    )

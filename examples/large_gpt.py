"""A training step of a GPT with 0.7 billion parameters, given as shapes. As written, it is too large for an H100."""

import jax
import jax.numpy as jnp

LAYERS, WIDTH, HEADS, VOCABULARY, BATCH, LENGTH = 12, 2048, 16, 32000, 16, 2048


def normalized(x):
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def attention(layer, x):
    q, k, v = jnp.unstack((x @ layer["qkv"]).reshape(BATCH, LENGTH, 3, HEADS, -1), axis=2)
    scores = jnp.einsum("bthd,bshd->bhts", q, k) / q.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(jnp.tri(LENGTH, dtype=bool), scores, -1e9))
    return jnp.einsum("bhts,bshd->bthd", weights, v).reshape(x.shape) @ layer["out"]


def loss(params, tokens):
    x = params["embedding"][tokens[:, :-1]]
    for layer in params["layers"]:
        x = x + attention(layer, normalized(x))
        x = x + jax.nn.gelu(normalized(x) @ layer["up"]) @ layer["down"]
    logits = normalized(x) @ params["embedding"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[:, 1:, None], axis=-1).mean()


@jax.jit
def step(params, momentum, tokens):
    value, gradient = jax.value_and_grad(loss)(params, tokens)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradient)
    return jax.tree.map(lambda p, m: p - 1e-3 * m, params, momentum), momentum, value


def workload():
    def matrix(rows, columns):
        return jax.ShapeDtypeStruct((rows, columns), jnp.float32)

    layer = {"qkv": matrix(WIDTH, 3 * WIDTH), "out": matrix(WIDTH, WIDTH)}
    layer |= {"up": matrix(WIDTH, 4 * WIDTH), "down": matrix(4 * WIDTH, WIDTH)}
    params = {"embedding": matrix(VOCABULARY, WIDTH), "layers": [layer] * LAYERS}
    return step, (params, params, jax.ShapeDtypeStruct((BATCH, LENGTH + 1), jnp.int32))

"""One Adam step of a small decoder with rotary positions and a gated MLP, in Flax."""

import os

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

LAYERS = int(os.environ.get("LAYERS", "2"))


def rotary(x):
    half = x.shape[-1] // 2
    angle = jnp.arange(x.shape[1])[:, None, None] * 10000.0 ** (-jnp.arange(half) / half)
    left, right = x[..., :half], x[..., half:]
    return jnp.concatenate(
        [left * jnp.cos(angle) - right * jnp.sin(angle), left * jnp.sin(angle) + right * jnp.cos(angle)], -1
    )


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(256, 96)(tokens)
        for _ in range(LAYERS):
            h = nn.RMSNorm()(x)
            q, k, v = (nn.DenseGeneral((4, 24))(h) for _ in range(3))
            mixed = nn.dot_product_attention(rotary(q), rotary(k), v, mask=nn.make_causal_mask(tokens))
            x = x + nn.DenseGeneral(96, axis=(-2, -1))(mixed)
            h = nn.RMSNorm()(x)
            gated = nn.gelu(nn.Dense(256)(h)) * nn.Dense(256)(h)
            x = x + nn.Dense(96)(gated)
        return nn.Dense(256)(nn.RMSNorm()(x))


def workload():
    tokens = np.random.default_rng(0).integers(0, 256, (4, 96), dtype=np.int32)
    model, optimizer = Decoder(), optax.adam(1e-3, eps=1e-3)
    params = jax.jit(model.init)(jax.random.key(0), tokens)

    def loss(params, tokens):
        logits = model.apply(params, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], tokens[:, 1:]).mean()

    @jax.jit
    def step(params, state, tokens):
        value, gradient = jax.value_and_grad(loss)(params, tokens)
        updates, state = optimizer.update(gradient, state)
        return value, optax.apply_updates(params, updates)

    return step, (params, optimizer.init(params), tokens)

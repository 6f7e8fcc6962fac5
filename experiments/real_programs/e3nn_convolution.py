"""The energy and forces of one equivariant convolution over a graph, in e3nn."""

import e3nn_jax as e3nn
import jax
import jax.numpy as jnp
import numpy as np


def workload():
    rng = np.random.default_rng(0)
    senders = rng.integers(0, 200, 3000)
    receivers = (senders + rng.integers(1, 200, 3000)) % 200

    def energy(positions, features, radial_weights):
        vectors = e3nn.IrrepsArray("1o", positions[receivers] - positions[senders])
        lengths = e3nn.norm(vectors).array[:, 0]
        harmonics = e3nn.spherical_harmonics("1o + 2e", vectors, normalize=True)
        radial = e3nn.bessel(lengths, 8, 6.0) * e3nn.soft_envelope(lengths, 6.0)[:, None]
        messages = e3nn.tensor_product(e3nn.IrrepsArray("8x0e + 8x1o", features)[senders], harmonics)
        messages = messages * jax.nn.silu(radial @ radial_weights)[:, : messages.irreps.num_irreps]
        summed = e3nn.scatter_sum(messages, dst=receivers, output_size=200)
        return jnp.mean(jnp.tanh(summed.array) ** 2)

    shapes = (200, 3), (200, 32), (8, 64)
    return jax.value_and_grad(energy), tuple(rng.standard_normal(shape, np.float32) for shape in shapes)

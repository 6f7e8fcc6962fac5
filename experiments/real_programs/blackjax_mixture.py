"""One Hamiltonian step of 16 chains over the means of a Gaussian mixture, in BlackJAX."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np


def workload():
    def advance(means, points):
        def log_density(flat):
            gaps = points[:, None] - flat.reshape(6, 3)
            closeness = -0.5 * jnp.sum(gaps**2, axis=-1)
            return jnp.sum(jax.nn.logsumexp(closeness, axis=1)) - 0.05 * jnp.sum(flat**2)

        sampler = blackjax.hmc(log_density, 0.005, jnp.ones(18), num_integration_steps=4)
        keys = jax.random.split(jax.random.key(0), len(means))
        return jax.vmap(lambda key, start: sampler.step(key, sampler.init(start))[1].proposal.position)(keys, means)

    rng = np.random.default_rng(0)
    return advance, (rng.standard_normal((16, 18), np.float32), rng.standard_normal((1500, 3), np.float32))

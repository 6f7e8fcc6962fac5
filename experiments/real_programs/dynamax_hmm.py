"""The smoothed states of a Gaussian hidden Markov model over 16 sequences, in Dynamax."""

import jax
import jax.numpy as jnp
import numpy as np
from dynamax.hidden_markov_model.inference import hmm_smoother


def workload():
    def smooth(logits, means, log_scales, observed):
        transitions = jax.nn.softmax(logits)
        scores = (observed[:, None] - means) * jnp.exp(-log_scales)
        likelihoods = jnp.sum(-0.5 * scores**2 - log_scales, axis=-1)
        posterior = hmm_smoother(jnp.full(12, 1 / 12), transitions, likelihoods)
        return posterior.marginal_loglik, posterior.smoothed_probs

    rng = np.random.default_rng(0)
    shapes = (12, 12), (12, 6), (12, 6), (16, 400, 6)
    return jax.vmap(smooth, (None, None, None, 0)), tuple(0.5 * rng.standard_normal(s, np.float32) for s in shapes)

"""The gradient that a sampler needs for a hierarchical negative binomial regression, for eight chains, in NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer.util import potential_energy


def model(features, group, counts):
    spread = numpyro.sample("spread", dist.HalfNormal(1.0))
    offsets = numpyro.sample("offsets", dist.Normal(0, spread).expand([50]))
    weights = numpyro.sample("weights", dist.StudentT(4.0).expand([12]))
    shape = numpyro.sample("shape", dist.Gamma(2.0, 0.5))
    rate = jnp.exp(features @ weights + offsets[group])
    numpyro.sample("counts", dist.NegativeBinomial2(rate, shape), obs=counts)


def workload():
    rng = np.random.default_rng(0)
    data = 0.3 * rng.standard_normal((20000, 12), np.float32), rng.integers(0, 50, 20000), rng.poisson(2, 20000)
    shapes = {"spread": (8,), "offsets": (8, 50), "weights": (8, 12), "shape": (8,)}
    chains = {name: 0.3 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def gradients(chains, data):
        return jax.vmap(jax.value_and_grad(lambda chain: potential_energy(model, data, {}, chain)))(chains)

    return gradients, (chains, data)

"""Fits 1,024 damped oscillations by Levenberg-Marquardt, in Optimistix."""

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx

TIMES = np.linspace(0, 4, 48, dtype=np.float32)


def residuals(parameters, measured):
    height, decay, frequency = parameters
    return height * jnp.exp(-decay * TIMES) * jnp.cos(frequency * TIMES) - measured


def fit(measured):
    solver = optx.LevenbergMarquardt(rtol=1e-9, atol=1e-9)
    return optx.least_squares(residuals, solver, jnp.array([1.0, 0.5, 2.0]), measured, max_steps=4, throw=False).value


def workload():
    rng = np.random.default_rng(0)
    height, decay, frequency = (rng.uniform(0.8, 1.2, (3, 1024, 1)) * [[[1.0]], [[0.5]], [[2.0]]]).astype(np.float32)
    return jax.vmap(fit), (height * np.exp(-decay * TIMES) * np.cos(frequency * TIMES),)

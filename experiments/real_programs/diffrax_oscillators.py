"""Kuramoto oscillators with a phase lag, solved by Diffrax."""

import diffrax
import jax.numpy as jnp
import numpy as np


def workload():
    def field(t, phase, args):
        frequency, coupling = args
        lag = phase[None, :] - phase[:, None] - 0.2
        pull = jnp.mean(coupling * jnp.sin(lag), axis=1)
        return frequency + pull + 0.1 * jnp.cos(t + phase)

    def solve(phase, frequency, coupling):
        term, saved = diffrax.ODETerm(field), diffrax.SaveAt(ts=jnp.linspace(0, 2, 20))
        solution = diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 2, 0.05, phase, (frequency, coupling), saveat=saved)
        return jnp.abs(jnp.mean(jnp.exp(1j * solution.ys), axis=1))

    rng = np.random.default_rng(0)
    return solve, (rng.random(96, np.float32), rng.standard_normal(96, np.float32), rng.random((96, 96), np.float32))

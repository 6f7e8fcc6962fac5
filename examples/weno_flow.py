"""Burgers' equation in two dimensions: fifth-order WENO fluxes and a three-stage Runge-Kutta step."""

import jax
import jax.numpy as jnp
import numpy as np


def workload():
    n = 2048 if jax.default_backend() == "gpu" else 192

    def face(u, axis):
        a, b, c, d, e = (jnp.roll(u, shift, axis) for shift in (2, 1, 0, -1, -2))
        s0 = 13 / 12 * (a - 2 * b + c) ** 2 + (a - 4 * b + 3 * c) ** 2 / 4
        s1 = 13 / 12 * (b - 2 * c + d) ** 2 + (b - d) ** 2 / 4
        s2 = 13 / 12 * (c - 2 * d + e) ** 2 + (3 * c - 4 * d + e) ** 2 / 4
        w0, w1, w2 = 0.1 / (1e-6 + s0) ** 2, 0.6 / (1e-6 + s1) ** 2, 0.3 / (1e-6 + s2) ** 2
        return (w0 * (2 * a - 7 * b + 11 * c) + w1 * (5 * c - b + 2 * d) + w2 * (2 * c + 5 * d - e)) / (
            6 * (w0 + w1 + w2)
        )

    def rate(u):
        flux = 0.5 * u * u
        fx = face(flux, 0)
        fy = face(flux, 1)
        return jnp.roll(fx, 1, 0) - fx + jnp.roll(fy, 1, 1) - fy

    def step(u):
        u1 = u + 0.1 * rate(u)
        u2 = 0.75 * u + 0.25 * (u1 + 0.1 * rate(u1))
        return u / 3 + 2 / 3 * (u2 + 0.1 * rate(u2))

    x = np.linspace(0, 2 * np.pi, n, endpoint=False, dtype=np.float32)
    return step, (1.5 + np.sin(x)[:, None] * np.cos(2 * x),)

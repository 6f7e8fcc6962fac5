"""A Kalman filter that tracks 512 targets for 30 steps, in plain JAX."""

import jax
import jax.numpy as jnp
import numpy as np

MOTION = np.eye(4, dtype=np.float32) + 0.1 * np.eye(4, k=2, dtype=np.float32)
SENSOR = np.eye(2, 4, dtype=np.float32)


def update(state, reading):
    mean, covariance = state
    mean, covariance = MOTION @ mean, MOTION @ covariance @ MOTION.T + 0.01 * jnp.eye(4)
    innovation = SENSOR @ covariance @ SENSOR.T + 0.25 * jnp.eye(2)
    gain = jnp.linalg.solve(innovation, SENSOR @ covariance).T
    mean = mean + gain @ (reading - SENSOR @ mean)
    return (mean, covariance - gain @ innovation @ gain.T), mean


def track(readings):
    return jax.lax.scan(update, (jnp.zeros(4), jnp.eye(4)), readings)[1]


def workload():
    return jax.vmap(track), (np.random.default_rng(0).standard_normal((512, 30, 2), np.float32),)

"""Sets made-up secrets, as loading a .env file does."""

import os

os.environ.update(NVIDIA_API_KEY="MADEUP-1111", TF_VAR_db_password="MADEUP-2222")

import jax
import jax.numpy as jnp

print(jax.jit(lambda x: jnp.tanh(x @ x).sum(0))(jnp.ones((16, 16))).shape)

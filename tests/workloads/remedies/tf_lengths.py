"""After tensorflow 59713: traced once, but XLA compiles again for each new length. A script."""

import time

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
table = tf.constant(rng.normal(size=(16, 16)), tf.float32)


@tf.function(jit_compile=True, input_signature=[tf.TensorSpec([None, 16])])
def energy(points):
    h = tf.tanh(points @ table)
    return tf.reduce_sum(tf.sin(h @ table) * h)


start = time.perf_counter()
for length in rng.integers(40, 70, 100):
    points = rng.normal(size=(length, 16)).astype(np.float32)
    total = energy(points)
print(float(total), f"{time.perf_counter() - start:.2f} s", energy.experimental_get_tracing_count(), "trace")

"""An ordinary Keras training script. The gate of `Gate` is the planted bad fusion."""

import keras
import numpy as np
import tensorflow as tf


class Gate(keras.layers.Layer):
    def build(self, shape):
        self.phase = self.add_weight(shape=shape[-1:], initializer="uniform", trainable=False)

    def call(self, x):
        gate = self.phase
        for k in range(1, 13):
            gate = tf.sin(gate * k) + tf.cos(gate + k)  # planted
        return x * gate


rng = np.random.default_rng(0)
x, y = rng.normal(size=(8192, 128)).astype(np.float32), rng.normal(size=(8192, 4)).astype(np.float32)
model = keras.Sequential(
    [keras.Input((128,)), Gate(), keras.layers.Dense(16, activation="relu"), keras.layers.Dense(4)]
)
model.compile("sgd", "mse", jit_compile=True)
model.fit(x, y, batch_size=2048, epochs=2, verbose=0)

"""Inference of a small separable convolutional network with squeeze and excitation, in Keras."""

import os

import numpy as np

os.environ["KERAS_BACKEND"] = "jax"


def workload():
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    images = keras.Input((48, 48, 3))
    x = layers.Conv2D(24, 3, padding="same", activation="silu")(images)
    for width in (24, 48, 64):
        x = layers.SeparableConv2D(width, 3, padding="same")(x)
        x = layers.Activation("silu")(layers.BatchNormalization()(x))
        gate = layers.Dense(width, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
        x = layers.MaxPooling2D()(x * gate)
    model = keras.Model(images, layers.Dense(10, activation="softmax")(layers.GlobalAveragePooling2D()(x)))

    def predict(weights, state, batch):
        return model.stateless_call(weights, state, batch)[0]

    variables = ([v.value for v in group] for group in (model.trainable_variables, model.non_trainable_variables))
    return predict, (*variables, np.random.default_rng(0).random((16, 48, 48, 3), np.float32))

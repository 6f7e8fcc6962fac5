"""Captures and replays the programs of TensorFlow and Keras."""

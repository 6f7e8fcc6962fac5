"""Matches the kernels of two programs by the work that they do."""

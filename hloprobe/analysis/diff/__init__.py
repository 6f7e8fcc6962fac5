"""Which kernels of two programs do the same work differently."""

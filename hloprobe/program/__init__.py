"""One compiled program: its lines, kernels, waste and memory, and how two differ."""

"""Which kernels cost more than they should, and why."""

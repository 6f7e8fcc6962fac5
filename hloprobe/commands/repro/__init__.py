"""`repro`: a small reproducer for XLA's maintainers."""

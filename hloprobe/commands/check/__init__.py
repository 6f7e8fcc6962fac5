"""`check`: a gate for CI."""

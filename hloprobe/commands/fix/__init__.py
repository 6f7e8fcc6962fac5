"""`fix`: searches for a change that gains, and writes it as a patch."""

"""`numerics`: finds where a result goes wrong."""

"""Runs a captured program op by op, and holds the compiled one against that. It names no framework."""

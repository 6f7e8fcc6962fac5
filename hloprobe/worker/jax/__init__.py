"""Captures and replays the programs of JAX and HLO files."""

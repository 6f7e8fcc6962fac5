"""What a run shows, whichever command measured it."""

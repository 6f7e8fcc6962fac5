"""A folder for each command: its strategy, its result and its thresholds."""

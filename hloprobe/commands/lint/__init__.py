"""`lint`: findings, with nothing timed."""

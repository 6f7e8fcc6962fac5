"""From measurements to verdicts, bounds and gates."""

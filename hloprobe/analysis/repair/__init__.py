"""Cuts, and the edits and advice that they lead to."""

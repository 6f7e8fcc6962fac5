"""Draws answers as terminal text, pages and plots. It knows no command."""

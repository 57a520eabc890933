"""Scores over seeds, and the differences between methods."""

"""Searching ranges with Optuna, in place of a grid."""

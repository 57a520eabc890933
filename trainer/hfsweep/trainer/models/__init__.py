"""Encoder and decoder pairs, one family a file."""

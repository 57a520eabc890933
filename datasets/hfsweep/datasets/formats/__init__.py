"""One adapter for each format: a path gives named arrays and typed columns."""

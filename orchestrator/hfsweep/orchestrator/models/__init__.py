"""A trained model from the store: using it, and exporting it."""

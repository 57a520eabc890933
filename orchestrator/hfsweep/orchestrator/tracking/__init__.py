"""MLflow, as a view of the store that can always be rebuilt."""

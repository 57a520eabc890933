"""Tables and figures from the store."""

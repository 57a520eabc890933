"""Converting once: the mapped files, their fingerprints and their cache."""

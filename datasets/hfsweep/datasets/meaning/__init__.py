"""Which part of a file is the observation, a factor, a name or a split, and what to tell the user."""

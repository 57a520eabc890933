"""The store: the only record of what is finished."""

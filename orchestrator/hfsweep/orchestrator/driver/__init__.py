"""One run of a sweep: its lease, loop and progress."""

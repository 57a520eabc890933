"""Doing the work: the driver, and what it runs on Ray's workers."""

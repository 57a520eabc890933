"""Specs, planning, the store, Ray, MLflow, reports and the command line."""

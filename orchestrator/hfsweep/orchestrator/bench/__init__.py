"""This machine's speed, always beside a plain baseline in the same run. Needs no Ray or MLflow."""

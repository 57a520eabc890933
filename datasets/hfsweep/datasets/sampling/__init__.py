"""Which rows are drawn: correlations, held-out combinations, folds, and each trial's view."""

"""Which rows are drawn: correlations, held-out combinations, and pools to fit and test on."""

"""Any arm against any other: the family of tests, factor alphas, and what made a difference."""

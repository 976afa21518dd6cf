"""Chen and Wang (2026): from stored scores to portfolios, paired effects and their report."""

"""Arms compared on a labelled table: scores, paired tests, the choice, and the race."""

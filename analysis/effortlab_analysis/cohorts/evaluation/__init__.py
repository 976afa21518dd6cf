"""Scores from anywhere, through the cohort study's portfolios and tests, with no store."""

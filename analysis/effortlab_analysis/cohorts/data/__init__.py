"""A cohort study as arrays: its rules, its scores, and the portfolios that they make."""

"""A cohort study's data, portfolios and the paper's effects."""

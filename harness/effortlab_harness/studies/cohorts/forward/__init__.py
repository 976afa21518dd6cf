"""A cohort study with no end, asked one morning at a time."""

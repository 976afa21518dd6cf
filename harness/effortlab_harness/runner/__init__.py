"""A run from start to end: list, register, plan, buy and report."""

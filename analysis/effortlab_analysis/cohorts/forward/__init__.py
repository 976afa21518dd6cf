"""Forward runs: which scores count, and what they show under daily looks."""

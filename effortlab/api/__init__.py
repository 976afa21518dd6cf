"""The Python functions that `effortlab` exports. Each builds a `Project` and asks it."""

"""The effect of one arm against another: pairs, their estimators, and power."""

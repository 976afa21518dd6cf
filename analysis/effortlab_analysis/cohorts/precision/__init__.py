"""How precise an effect is: the sharp estimate, the placebo and power."""

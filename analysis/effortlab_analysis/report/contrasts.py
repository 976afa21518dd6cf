"""What comparisons of arms share, whether the arms score rows or stocks."""

import math

from effortlab_analysis.report.cells import number

_FRACTIONS = ("half", "a third of", "a quarter of", "a fifth of", "a sixth of")


def arm_name(model: str, effort: str, variant: str | None = None) -> str:
    """Name an arm `model/effort`. Give `variant` only where the run has several templates."""
    return "/".join(filter(None, (model, effort, variant)))


def relative_price(cost: float, other: float) -> str | None:
    """Compare two prices, as in "at a sixth of the price". None if either is unknown or nothing."""
    if not (cost > 0 and other > 0):
        return None
    if math.isclose(cost, other, rel_tol=0.05):
        return "at about the same price"
    if cost > other:
        return f"at {number(cost / other, 1)} times the price"
    for divisor, words in enumerate(_FRACTIONS, start=2):
        if math.isclose(other / cost, divisor, rel_tol=0.05):
            return f"at {words} the price"
    return f"at {100 * cost / other:.2g}% of the price"

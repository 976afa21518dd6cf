"""Correction for a family of tests."""

import numpy as np
from numpy.typing import ArrayLike

from effortlab_analysis.stats.means import Floats


def holm(p_values: ArrayLike) -> Floats:
    """Holm-adjusted p-values, in input order. A NaN stays NaN and still counts in the family."""
    p = np.asarray(p_values, dtype=np.float64)
    order = np.argsort(p)  # NaN sorts last
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1.0)

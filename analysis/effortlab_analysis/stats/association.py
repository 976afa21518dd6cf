"""Rank agreement, and the comparison of two failure rates."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import fisher_exact, rankdata

from effortlab_analysis.stats.means import Floats


def spearman(x: ArrayLike, y: ArrayLike) -> Floats:
    """The correlation of average ranks along the last axis, over the entries that both have.

    NaN where either side is constant.
    """
    pair = np.array(np.broadcast_arrays(x, y), dtype=np.float64)
    absent = np.isnan(pair).any(axis=0)
    # As infinity, absent entries rank after all others, and the whole array is ranked at once.
    ranks = rankdata(np.where(absent, np.inf, pair), axis=-1)
    middle = ((~absent).sum(axis=-1, keepdims=True) + 1) / 2
    a, b = np.where(absent, 0.0, ranks - middle)
    with np.errstate(invalid="ignore"):
        return np.asarray((a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)))


def fisher(failures_a: int, n_a: int, failures_b: int, n_b: int) -> float:
    """The two-sided p-value of Fisher's exact test."""
    table = [[failures_a, n_a - failures_a], [failures_b, n_b - failures_b]]
    return float(fisher_exact(table).pvalue)

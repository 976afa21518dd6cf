"""Rank agreement, and the comparison of two failure rates."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from effortlab_analysis.stats.means import Floats


def midranks(values: Floats) -> Floats:
    """Average ranks along the last axis, from 1. NaN stays NaN."""
    rows = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    return pd.DataFrame(rows).rank(axis="columns").to_numpy().reshape(values.shape)


def normal_scores(values: Floats) -> Floats:
    """What standard normal values with the same ranks would be. NaN stays NaN."""
    known = (~np.isnan(values)).sum(axis=-1, keepdims=True)
    return np.asarray(ndtri((midranks(values) - 0.5) / np.maximum(known, 1)))


def spearman(x: ArrayLike, y: ArrayLike) -> Floats:
    """The correlation of average ranks along the last axis, over the entries that both have.

    NaN where either side is constant.
    """
    pair = np.array(np.broadcast_arrays(x, y), dtype=np.float64)
    absent = np.isnan(pair).any(axis=0)
    ranks = midranks(np.where(absent, np.nan, pair))
    middle = ((~absent).sum(axis=-1, keepdims=True) + 1) / 2
    a, b = np.where(absent, 0.0, ranks - middle)
    with np.errstate(invalid="ignore"):
        return np.asarray((a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1)))


def fisher(failures_a: int, n_a: int, failures_b: int, n_b: int) -> float:
    """The two-sided p-value of Fisher's exact test."""
    if not failures_a + failures_b:
        return 1.0
    from scipy.stats import fisher_exact  # takes half a second, which most reports can save

    table = [[failures_a, n_a - failures_a], [failures_b, n_b - failures_b]]
    return float(fisher_exact(table).pvalue)

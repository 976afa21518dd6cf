"""Least squares on time series, with errors that allow for dependence between dates."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from effortlab_analysis.stats.means import Estimate, Floats, ewc

DATES_A_COEFFICIENT = 5


def regress(y: Floats, factors: Floats, fewest: int) -> list[Estimate]:
    """Fit least squares: the intercept, then a slope for each column, with EWC errors.

    A coefficient's error is the mean of each date's influence on it, so it is tested as a mean is.
    Residuals are those of the fit without their own date (HC3), which short samples need.
    """
    x = np.column_stack([np.ones(len(y)), factors])
    n, k = x.shape
    needed = max(fewest, DATES_A_COEFFICIENT * k)
    if n < needed or np.linalg.matrix_rank(x) < k:
        few = f"too few periods with factor returns: {n}, where the fit needs {needed}"
        reason = few if n < needed else "one factor is a combination of the others"
        return [Estimate(math.nan, math.nan, n, reason=reason)] * k
    inverse = np.linalg.pinv(x)
    slopes = inverse @ y
    residuals = (y - x @ slopes) / np.maximum(1 - (x * inverse.T).sum(axis=1), 1e-9)
    return [
        replace(ewc(n * row * residuals), mean=float(slope))
        for slope, row in zip(slopes, inverse, strict=True)
    ]


def cross_sectional_slopes(y: Floats, x: Floats, used: NDArray[np.bool_]) -> Floats:
    """Regress `y` on the columns of `x` and a constant, on each date, as Fama and MacBeth do.

    `y` and `used` are [date, stock], `x` is [date, stock, column], and the result [date, column].
    A slope is NaN on a date with too few stocks, or on which the others explain its column.
    """
    count = used.sum(axis=1)
    x = np.where(used[:, :, None], x, 0.0)
    x = (x - x.sum(axis=1, keepdims=True) / np.maximum(count, 1)[:, None, None]) * used[:, :, None]
    products = x.mT @ x
    inverse = np.linalg.pinv(products, rtol=1e-10, hermitian=True)
    slopes = (inverse @ (x.mT @ np.where(used, y, 0.0)[:, :, None]))[:, :, 0]
    identified = np.isclose((inverse @ products).diagonal(axis1=1, axis2=2), 1)
    return np.where(identified & (count > x.shape[2] + 1)[:, None], slopes, np.nan)

"""Whether a mean differs between periods (Chen and Wang 2026, section 4.3)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from effortlab_analysis.stats.means import as_series, bartlett_sum, is_constant
from effortlab_analysis.stats.paired import FEWEST_DATES


@dataclass(frozen=True, slots=True)
class Heterogeneity:
    periods: int
    """Those that entered the test."""
    chi2: float = math.nan
    p: float = math.nan
    last_minus_first: float = math.nan
    se: float = math.nan
    reason: str | None = None


def heterogeneity(series: ArrayLike, periods: ArrayLike, *, lags: int = 5) -> Heterogeneity:
    """A Wald test on period dummies, with one Newey-West covariance over the whole series.

    A period that is short or constant has no usable error of its own, and is left out.
    """
    x, labels = as_series(series), np.asarray(periods)
    members = [labels == label for label in np.unique(labels)]
    members = [m for m in members if m.sum() >= FEWEST_DATES and not is_constant(x[m])]
    if len(members) < 2:
        reason = f"fewer than two periods have {FEWEST_DATES} return dates that vary"
        return Heterogeneity(len(members), reason=reason)
    means = np.array([x[m].mean() for m in members])
    scores = np.column_stack([m * (x - x[m].mean()) / m.sum() for m in members])
    gaps = means[1:] - means[0]
    covariance = bartlett_sum(scores[:, 1:] - scores[:, :1], lags)
    chi2 = float(gaps @ np.linalg.solve(covariance, gaps))
    return Heterogeneity(
        periods=len(members),
        chi2=chi2,
        p=float(chdtrc(len(gaps), chi2)),
        last_minus_first=float(gaps[-1]),
        se=math.sqrt(covariance[-1, -1]),
    )

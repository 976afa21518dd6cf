"""Whether a mean differs between periods (Chen and Wang 2026, section 4.3)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, fdtrc

from effortlab_analysis.stats.means import Estimate, as_series, bartlett_sum, ewc, is_constant
from effortlab_analysis.stats.paired import FEWEST_DATES


@dataclass(frozen=True, slots=True)
class Heterogeneity:
    """Whether a mean differs between periods, by two tests."""

    periods: int
    """Those that entered the test."""
    p: float = math.nan
    """Welch's test, which keeps its size."""
    chi2: float = math.nan
    paper_p: float = math.nan
    """The paper's Wald test, which rejects two to four times too often on quarters."""
    last_minus_first: float = math.nan
    se: float = math.nan
    reason: str | None = None


def heterogeneity(series: ArrayLike, periods: ArrayLike, *, lags: int = 5) -> Heterogeneity:
    """Welch's test of equal means, and a Wald test on period dummies with Newey-West errors.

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
        p=_welch([ewc(x[m]) for m in members]),
        paper_p=float(chdtrc(len(gaps), chi2)),
        last_minus_first=float(gaps[-1]),
        se=math.sqrt(covariance[-1, -1]),
    )


def _welch(periods: list[Estimate]) -> float:
    """Welch (1951), on each period's own mean, error and degrees of freedom."""
    k = len(periods)
    means, errors, df = np.array([(each.mean, each.se, each.df) for each in periods]).T
    weights = errors**-2.0
    between = weights @ (means - np.average(means, weights=weights)) ** 2 / (k - 1)
    h = ((1 - weights / weights.sum()) ** 2 / df).sum()
    return float(fdtrc(k - 1, (k**2 - 1) / (3 * h), between / (1 + 2 * (k - 2) * h / (k**2 - 1))))

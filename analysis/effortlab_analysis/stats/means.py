"""The mean of a serially correlated series, with two estimates of its standard error."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from effortlab_analysis.errors import AnalysisError

Floats = NDArray[np.float64]

CONSTANT = "the series never varies, so its sampling error cannot be estimated"


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean in the series' own units. Without a positive `se`, all that follows from it is NaN."""

    mean: float
    se: float
    n: int
    df: int | None = None
    """Degrees of freedom of Student's t; None for the normal distribution."""
    reason: str | None = None

    @property
    def statistic(self) -> float:
        return self.mean / self.se if self.se > 0 else math.nan

    @property
    def p(self) -> float:
        """The two-sided p-value against a mean of zero."""
        tail = -abs(self.statistic)
        return 2 * float(ndtr(tail) if self.df is None else stdtr(self.df, tail))

    @property
    def ci_low(self) -> float:
        return self.mean - self.margin(0.975)

    @property
    def ci_high(self) -> float:
        return self.mean + self.margin(0.975)

    @property
    def lower_bound(self) -> float:
        """The one-sided 95% bound from below."""
        return self.mean - self.margin(0.95)

    @property
    def upper_bound(self) -> float:
        """The one-sided 95% bound from above."""
        return self.mean + self.margin(0.95)

    @property
    def mde(self) -> float:
        """The true mean that a two-sided 5% test detects 80% of the time (CW, appendix G)."""
        return self.detectable()

    def detectable(self, family: int = 1) -> float:
        """`mde` for a test that shares its 5% with `family` tests, as Holm's first step does."""
        return self.margin(1 - 0.025 / family) + self.margin(0.80)

    def margin(self, probability: float) -> float:
        """The standard error times this quantile of the test's distribution."""
        if not self.se > 0:
            return math.nan
        return _quantile(probability, self.df) * self.se


@dataclass(frozen=True, slots=True)
class Interval:
    """A 95% interval and its two-sided p-value, where no one standard error gives them."""

    ci_low: float = math.nan
    ci_high: float = math.nan
    p: float = math.nan
    upper_bound: float = math.nan
    """One-sided, at 95%."""


def most_cautious(*estimates: Estimate) -> Interval:
    """The widest bounds and the largest p-value. NaN if any of the estimates has none."""
    ends = np.max([(-e.ci_low, e.ci_high, e.p, e.upper_bound) for e in estimates], axis=0).tolist()
    return Interval(-ends[0], *ends[1:])


def newey_west(series: ArrayLike, lags: int = 5) -> Estimate:
    """Newey and West (1987), with no prewhitening or small-sample factor, and normal quantiles."""
    x = as_series(series)
    if untestable := _untestable(x, needed=lags + 2):
        return untestable
    variance = bartlett_sum((x - x.mean())[:, None], lags).item() / len(x) ** 2
    return Estimate(float(x.mean()), math.sqrt(variance), len(x))


def ewc(series: ArrayLike, overlap: int = 1) -> Estimate:
    """The equal-weighted cosine estimate of Lazarus, Lewis, Stock and Watson (2018).

    Where each value shares its returns with `overlap - 1` later ones, only the cosines that are
    much slower than that are used, since the faster ones have been averaged away.
    """
    x = as_series(series)
    n = len(x)
    if untestable := _untestable(x, needed=4):  # the shortest series with one degree of freedom
        return untestable
    df = max(min(ewc_df(n), n // (3 * overlap)), 1)
    projections = dct(x - x.mean(), norm="ortho")[1 : df + 1]
    return Estimate(float(x.mean()), math.sqrt(np.mean(projections**2) / n), n, df)


def ewc_df(n: int) -> int:
    """The number of cosines that `ewc` uses on `n` dates, which is its degrees of freedom."""
    return math.floor(0.4 * math.pow(n, 2 / 3) + 1e-9)  # 1000 ** (2 / 3) rounds to just under 100


def bartlett_sum(scores: Floats, lags: int) -> Floats:
    """The long-run covariance of the column sums of `scores`, weighting lag j by 1 - j/(lags+1)."""
    total = scores.T @ scores
    for lag in range(1, lags + 1):
        cross = scores[lag:].T @ scores[:-lag]
        total += (1 - lag / (lags + 1)) * (cross + cross.T)
    return total


def as_series(series: ArrayLike) -> Floats:
    """Take the values as one finite number for each date, or refuse them."""
    x = np.asarray(series, dtype=np.float64)
    if x.ndim != 1:
        raise AnalysisError(f"Expected one value for each date, not an array of shape {x.shape}.")
    if missing := int((~np.isfinite(x)).sum()):
        raise AnalysisError(
            f"{missing:,} of the series' {len(x):,} values are missing or infinite. "
            "Drop or fill those dates first."
        )
    return x


def is_constant(x: Floats) -> bool:
    """Whether the values vary by rounding at most, which would pass for a tiny error."""
    return bool(np.ptp(x) <= 1e-10 * np.abs(x).max())


@lru_cache(maxsize=4096)
def _quantile(probability: float, df: int | None) -> float:
    return float(ndtri(probability) if df is None else stdtrit(df, probability))


def _untestable(x: Floats, needed: int) -> Estimate | None:
    mean = float(x.mean()) if len(x) else math.nan
    if len(x) < needed:
        reason = f"too few dates: {len(x)}, where a standard error needs {needed}"
        return Estimate(mean, math.nan, len(x), reason=reason)
    return Estimate(mean, 0.0, len(x), reason=CONSTANT) if is_constant(x) else None

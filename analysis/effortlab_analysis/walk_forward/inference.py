"""Tests of forecasts. Each takes one value a date, so names that share a date count once."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri, stdtr

from effortlab_analysis.stats.means import Floats, as_series, ewc, most_cautious, newey_west
from effortlab_analysis.stats.multiple import holm

LEVEL = 0.05
ROUNDING = 1e-12
"""Losses that differ by less than this are the same."""
FEWEST_BLOCKS = 4
"""A series shorter than this many blocks is not resampled."""


def dependence_days(horizon: int) -> int:
    """Choose lags or a block length: twice the overlap, as Bartlett weights need to take it in."""
    return max(5, 2 * horizon)


def mean_test(series: ArrayLike, horizon: int, lags: int | None = None) -> dict[str, float]:
    """A table row for the mean of a daily series, with its Newey-West error and p-value.

    Newey-West rejects too often on short or overlapping series. So the interval and `p_cautious`
    are the more cautious of it and of EWC on the means of `horizon` dates at a time.
    """
    x = as_series(series)
    estimate = newey_west(x, dependence_days(horizon) if lags is None else lags)
    spans = np.array_split(x, len(x) // horizon) if len(x) >= horizon > 1 else None
    coarse = ewc(x if horizon == 1 else [span.mean() for span in spans or ()])
    cautious = most_cautious(estimate, coarse)
    return {
        "dates": estimate.n,
        "mean": estimate.mean,
        "se": estimate.se,
        "ci_low": cautious.ci_low,
        "ci_high": cautious.ci_high,
        "statistic": estimate.statistic,
        "p": estimate.p,
        "p_cautious": cautious.p,
    }


def diebold_mariano(
    loss: ArrayLike, base_loss: ArrayLike, horizon: int, lags: int | None = None
) -> dict[str, float]:
    """Test two forecasters' losses. A positive statistic means that the base is the better.

    `hln_*` carry the small-sample correction of Harvey, Leybourne and Newbold (1997).
    """
    lags = max(5, horizon - 1) if lags is None else lags
    same = np.isclose(loss, base_loss, rtol=ROUNDING, atol=0)
    row = mean_test(np.where(same, 0.0, np.subtract(loss, base_loss)), horizon, lags)
    n = row["dates"]
    corrected = row["statistic"] * math.sqrt((n - lags) * (n - lags - 1)) / n
    return row | {"hln_statistic": corrected, "hln_p": 2 * float(stdtr(n - 1, -abs(corrected)))}


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Treat a table of `mean_test` rows as one family; `direction` is 1, -1 or, if unproven, 0."""
    p_holm = holm(tests["p_cautious"])
    direction = np.where(p_holm < LEVEL, np.sign(tests["mean"]), 0).astype(int)
    return tests.assign(p_holm=p_holm, direction=direction)


@dataclass(frozen=True, slots=True)
class SignTest:
    """How often the sign of a forecast was right, and its test."""

    hit_rate: float
    statistic: float
    p_one_sided: float


def pesaran_timmermann(forecast: ArrayLike, actual: ArrayLike) -> SignTest:
    """Test signs by the 1992 statistic, which takes rows to be independent. Zero counts as down."""
    called_up, went_up = np.greater(forecast, 0), np.greater(actual, 0)
    n = len(went_up)
    hit_rate, x, y = float(np.mean(called_up == went_up)), called_up.mean(), went_up.mean()
    # The paper's V(P) - V(P*), simplified.
    variance = 4 * x * (1 - x) * y * (1 - y) * (n - 1) / n**2
    by_chance = x * y + (1 - x) * (1 - y)
    statistic = float((hit_rate - by_chance) / math.sqrt(variance)) if variance else math.nan
    return SignTest(hit_rate, statistic, float(ndtr(-statistic)))


def sign_agreement(forecast: Floats, actual: Floats) -> Floats:
    """Each date's mean product of centred signs: Pesaran-Timmermann, one date at a time."""
    known = ~np.isnan(forecast + actual)
    called_up, went_up = (
        np.where(known, (values > 0) - np.mean(values[known] > 0), 0.0)
        for values in (forecast, actual)
    )
    return np.asarray((called_up * went_up).sum(axis=1) / known.sum(axis=1))


@dataclass(frozen=True, slots=True)
class Superiority:
    """The best candidate against the benchmark, and its test."""

    best: str | None = None
    """The candidate with the largest t."""
    t_obs: float = math.nan
    p: float = math.nan
    """Hansen's consistent p-value, against no candidate being better than the base."""
    reason: str | None = None


def spa(
    base_loss: pd.Series, losses: pd.DataFrame, *, block: int, resamples: int, seed: int
) -> Superiority:
    """Hansen's (2005) test of superior predictive ability, under a stationary bootstrap."""
    if len(base_loss) < FEWEST_BLOCKS * block:
        needed = FEWEST_BLOCKS * block
        return Superiority(reason=f"too few dates: {len(base_loss)}, where it needs {needed}")
    gains = losses.rsub(base_loss, axis=0)
    # A gain that never varies has no error to be scaled by.
    gains = gains.loc[:, gains.max() - gains.min() > ROUNDING]
    if gains.empty:
        return Superiority(reason="no candidate's loss moves apart from the base's")
    n, values = len(gains), gains.to_numpy()
    scaled = values / [_stationary_se(gain, block) for gain in values.T]
    t = scaled.mean(axis=0)
    # The consistent p-value leaves a candidate that is far worse than the base where it is.
    centre = np.where(t >= -math.sqrt(2 * math.log(math.log(n))), t, 0.0)
    exceedances = sum(
        int(((counts @ scaled / n - centre).max(axis=1) > t.max()).sum())
        for counts in np.array_split(
            _stationary_counts(n, block, resamples, seed), 1 + resamples // 2000
        )
    )
    best = str(gains.columns[t.argmax()])
    return Superiority(best, float(t.max()), resampled_p(exceedances, resamples))


@lru_cache(maxsize=3)
def _stationary_counts(n: int, block: int, resamples: int, seed: int) -> NDArray[np.uint8]:
    """Resample x date: how often it was drawn. Every universe of a horizon shares these."""
    from arch.bootstrap import StationaryBootstrap  # slow to load, and not needed for a kept test

    bootstrap = StationaryBootstrap(block, np.arange(n), seed=seed)
    counts = np.empty((resamples, n), dtype=np.uint8)
    for row in counts:
        row[:] = np.bincount(bootstrap.update_indices(), minlength=n)
    return counts


def resampled_p(exceedances: int, resamples: int) -> float:
    """The share of resamples that are as extreme. The sample counts as one, so p is never zero."""
    return (1 + exceedances) / (1 + resamples)


def _stationary_se(series: Floats, block: int) -> float:
    """The standard error of the mean under the stationary bootstrap (Politis and Romano 1994)."""
    n = len(series)
    centred = series - series.mean()
    covariances = np.correlate(centred, centred, mode="full")[n - 1 :] / n
    lags, stay = np.arange(1, n), 1 - 1 / block
    kernel = (1 - lags / n) * stay**lags + lags / n * stay ** (n - lags)
    return math.sqrt((covariances[0] + 2 * kernel @ covariances[1:]) / n)


def luckiest_sharpe(trials: int, trial_variance: float) -> float:
    """The expected maximum of this many skill-free Sharpe ratios."""
    if trials < 2:
        return 0.0
    gamma = np.euler_gamma
    quantile = (1 - gamma) * ndtri(1 - 1 / trials) + gamma * ndtri(1 - 1 / (trials * math.e))
    return math.sqrt(trial_variance) * float(quantile)


def deflated_sharpe(sharpe: float, hurdle: float, n: int, skew: float, kurtosis: float) -> float:
    """Bailey and Lopez de Prado (2014). Ratios are per period, and a normal's kurtosis is 3."""
    variance = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    if not variance > 0:
        return math.nan
    return float(ndtr((sharpe - hurdle) * math.sqrt((n - 1) / variance)))

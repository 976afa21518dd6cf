"""Intervals and tests for scores in [0, 1], with one value for each row.

`clusters` numbers each row's cluster from 0. `grades` holds what people gave the rows that a
judge scored, and NaN where they gave nothing.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr, ndtr, ndtri

from effortlab_analysis.stats.means import Estimate, Floats

Codes = NDArray[np.intp]

Z = float(ndtri(0.975))
FEW = 10
"""Where fewer rows than this differ from the rest, their spread says little about the error."""


@dataclass(frozen=True, slots=True)
class Interval:
    """A mean with its 95% interval. For a difference, the p-values are set too."""

    mean: float
    se: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    """Two-sided, against no difference."""
    p_no_worse: float = math.nan
    """Against a difference of minus the margin, or less."""
    p_no_better: float = math.nan
    """Against a difference of the margin, or more."""

    @property
    def bounds(self) -> list[float]:
        return [self.low, self.high]


def level(scores: Floats, clusters: Codes | None = None, grades: Floats | None = None) -> Interval:
    """One arm's score: Wilson's interval for right-or-wrong scores, and otherwise Student's."""
    estimate = _estimate(scores, clusters, grades)
    mean = min(max(estimate.mean, 0.0), 1.0)
    found = Interval(mean, estimate.se, max(estimate.ci_low, 0.0), min(estimate.ci_high, 1.0))
    if grades is not None or not estimate.df:
        return found
    wilson = Interval(mean, estimate.se, *_wilson(mean, estimate.df + 1))
    if clusters is None and _is_whole(scores):
        return wilson
    near_an_end = len(scores) * min(mean, 1 - mean) < FEW / 2
    return _wider(found, wilson) if near_an_end or _seldom_varies(scores, clusters) else found


def difference(
    differences: Floats, margin: float, clusters: Codes | None = None, grades: Floats | None = None
) -> Interval:
    """Test two arms, paired by row: Tango's interval and McNemar's test, or else the paired t."""
    estimate = _estimate(differences, clusters, grades)
    found = Interval(
        estimate.mean,
        estimate.se,
        max(estimate.ci_low, -1.0),
        min(estimate.ci_high, 1.0),
        estimate.p,
        _p_above(replace(estimate, mean=estimate.mean + margin)),
        _p_above(replace(estimate, mean=margin - estimate.mean)),
    )
    if grades is not None or not estimate.df:
        return found
    counted = clusters is None and _is_whole(differences)
    if not counted and not _seldom_varies(differences, clusters):
        return found
    n = estimate.df + 1
    b, c = (n * float(np.maximum(side, 0).mean()) for side in (differences, -differences))
    tango = Interval(
        estimate.mean,
        estimate.se,
        _tango_limit(b, c, n),
        -_tango_limit(c, b, n),
        2 * float(ndtr(-abs(_tango(b, c, n, 0.0)))),
        float(ndtr(-_tango(b, c, n, -margin))),
        float(ndtr(_tango(b, c, n, margin))),
    )
    if counted:
        return replace(tango, p=min(1.0, 2 * float(bdtr(round(min(b, c)), round(b + c), 0.5))))
    return _wider(found, tango)


def cost_per_correct(costs: Floats, scores: Floats, clusters: Codes | None = None) -> Interval:
    """Total cost over total score, with the delta method's interval for its logarithm."""
    cost, score = float(costs.mean()), float(scores.mean())
    if not score or math.isnan(cost):
        return Interval(math.nan)
    if not cost:
        return Interval(0.0, 0.0, 0.0, 0.0)
    ratio = cost / score
    error = mean_of(costs / cost - scores / score, clusters)
    with np.errstate(over="ignore"):
        found = Interval(ratio, ratio * error.se, *ratio * np.exp([error.ci_low, error.ci_high]))
    if not _seldom_varies(scores, clusters):
        return found
    bounds = level(scores, clusters)
    most = cost / bounds.low if bounds.low else math.inf
    return _wider(found, Interval(ratio, found.se, cost / bounds.high, most))


def mean_of(values: Floats, clusters: Codes | None = None) -> Estimate:
    """Estimate a mean, with the error from leaving out each cluster in turn.

    The method is MacKinnon, Nielsen and Webb's (2023). Without clusters each row is its own, which
    gives the ordinary standard error.
    """
    n, mean = len(values), float(values.mean())
    sums, sizes = values, np.ones(n)
    if clusters is not None:
        sizes = np.bincount(clusters).astype(np.float64)
        sums = np.bincount(clusters, values).astype(np.float64)[sizes > 0]
        sizes = sizes[sizes > 0]
    if (groups := len(sums)) < 2:
        return Estimate(mean, math.nan, n, 0)
    shifts = (sizes * mean - sums) / (n - sizes)
    return Estimate(mean, math.sqrt((groups - 1) / groups * (shifts @ shifts)), n, groups - 1)


def _estimate(values: Floats, clusters: Codes | None, grades: Floats | None) -> Estimate:
    """Estimate a mean, corrected by any grades (PPI++; Angelopoulos, Duchi and Zrnic 2023)."""
    if grades is None:
        return mean_of(values, clusters)
    graded = ~np.isnan(grades)
    people, judge = grades[graded], values[graded]
    own, other = (None, None) if clusters is None else (clusters[graded], clusters[~graded])
    rest = mean_of(values[~graded], other) if not graded.all() else Estimate(0.0, 0.0, 0)
    weight = 0.0
    if rest.se > 0:
        spread = (1 + len(people) / rest.n) * values.var(ddof=1)
        weight = float(np.clip(np.cov(people, judge)[0, 1] / spread, 0, 1))
    errors = mean_of(people - weight * judge, own)
    variance = errors.se**2 + ((weight * rest.se) ** 2 if weight else 0)
    if min((people != judge).sum(), (people != np.median(people)).sum()) < 3 * FEW:
        # A sample can hold few of a judge's errors or none, so allow for two more each way.
        variance += 4 / len(people) ** 2
    return Estimate(weight * rest.mean + errors.mean, math.sqrt(variance), len(values), errors.df)


def _p_above(estimate: Estimate) -> float:
    return estimate.p / 2 if estimate.mean > 0 else 1 - estimate.p / 2


def _is_whole(values: Floats) -> bool:
    return bool((values == values.round()).all())


def _seldom_varies(values: Floats, clusters: Codes | None) -> bool:
    unusual = np.abs(values - np.median(values)) > 1e-12
    if clusters is None:
        return bool(unusual.sum() < min(FEW, len(values) / 2))
    return len(np.unique(clusters[unusual])) < min(FEW, len(np.unique(clusters)) / 2)


def _wider(student: Interval, bound: Interval) -> Interval:
    """Widen Student's interval, which collapses where scores seldom vary, to a bound.

    The bound treats each score, or each cluster, as all or nothing, which varies the most.
    """
    return Interval(
        student.mean,
        student.se,
        float(np.fmin(student.low, bound.low)),
        float(np.fmax(student.high, bound.high)),
        float(np.fmax(student.p, bound.p)),
        float(np.fmax(student.p_no_worse, bound.p_no_worse)),
        float(np.fmax(student.p_no_better, bound.p_no_better)),
    )


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre = (n * share + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(n * share * (1 - share) + Z**2 / 4) / (n + Z**2)
    return (centre - half if share > 0 else 0.0), (centre + half if share < 1 else 1.0)


def _tango(b: float, c: float, n: int, delta: float) -> float:
    """Tango's (1998) statistic, where only the first arm is right on b rows and the second on c."""
    linear = (2 * n - b + c) * delta - b - c
    q = (math.sqrt(max(linear**2 + 8 * n * c * delta * (1 - delta), 0)) - linear) / (4 * n)
    variance = n * (2 * q + delta * (1 - delta))
    return (b - c - n * delta) / math.sqrt(max(variance, 1e-300))


def _tango_limit(b: float, c: float, n: int) -> float:
    """The lowest difference that the test does not reject, by bisection."""
    low, high = -1.0, (b - c) / n
    while high - low > 1e-10:
        middle = (low + high) / 2
        low, high = (middle, high) if _tango(b, c, n, middle) > Z else (low, middle)
    return low

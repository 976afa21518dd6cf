"""Bounds on a mean daily difference that stay valid however often one looks.

Days are averaged in batches of two holding periods, which leaves the batches nearly independent
and nearly normal. They go through the anytime-valid t-test of Wang and Ramdas
(arXiv 2310.03722), a normal mixture that needs no known variance. What correlation remains
between neighbouring batches widens the bounds and never narrows them. The guarantee is exact for
independent normal batches, and otherwise approximate: docs/validation.md has the measured rates.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats, as_series
from effortlab_analysis.stats.paired import Decision


@dataclass(frozen=True, slots=True)
class Stopping:
    """What the latest look decides. The bounds are infinite until enough batches have closed."""

    return_dates: int
    mean_bps: float
    low_bps: float
    high_bps: float
    decision: Decision
    safe_to_stop: bool
    words: str


def confidence_sequence(
    diff_bps: ArrayLike, *, holding_days: int = 5, alpha: float = 0.05
) -> pd.DataFrame:
    """Bound a running mean in a way that holds however often it is looked at.

    One row for each look: `return_dates`, `mean_bps`, `low_bps` and `high_bps`.

    With probability 1 - alpha the true mean lies within the bounds at every look at once. A row
    depends on no later day. The bounds move when a batch closes, and the mean every day. For
    several contrasts, divide `alpha` by their number.
    """
    if not 0 < alpha < 1 or holding_days < 1:
        raise AnalysisError(
            f"alpha must lie between 0 and 1, and holding_days be at least 1; "
            f"they are {alpha} and {holding_days}."
        )
    diff = as_series(diff_bps)
    size, looks = 2 * holding_days, np.arange(1, len(diff) + 1)
    batches = diff[: len(diff) // size * size].reshape(-1, size).mean(axis=1)
    centre, radius = _bounds(batches, alpha)
    centre, radius = np.r_[0.0, centre][looks // size], np.r_[np.inf, radius][looks // size]
    return pd.DataFrame(
        {
            "return_dates": looks,
            "mean_bps": np.cumsum(diff) / looks,
            "low_bps": centre - radius,
            "high_bps": centre + radius,
        },
        index=diff_bps.index if isinstance(diff_bps, pd.Series) else None,
    )


def safe_to_stop(sequence: pd.DataFrame, threshold_bps: float = 0.25) -> Stopping:
    """Read the last row of a confidence sequence by the paper's four-way rule."""
    n, mean, low, high = 0, math.nan, -math.inf, math.inf
    if len(sequence):
        n = len(sequence)
        mean, low, high = map(float, sequence[["mean_bps", "low_bps", "high_bps"]].to_numpy()[-1])
    bounds = f"the effect lies between {low:+.2f} and {high:+.2f} bps a day"
    threshold = f"the threshold of {threshold_bps:g}"
    decision: Decision = "inconclusive"
    if low > threshold_bps:
        decision, words = "material_benefit", f"Safe to stop: {bounds}, above {threshold}."
    elif high < 0:
        decision, words = "harm", f"Safe to stop: {bounds}, below zero."
    elif high < threshold_bps:
        decision, words = "no_material_benefit", f"Safe to stop: {bounds}, below {threshold}."
    elif math.isinf(high):
        words = f"Keep going: {n} return dates are too few, or vary too little, to give bounds."
    else:
        words = f"Keep going: {bounds}, on either side of {threshold}."
    return Stopping(n, mean, low, high, decision, decision != "inconclusive", words)


def _bounds(batches: Floats, alpha: float) -> tuple[Floats, Floats]:
    """The centre and radius after each batch, from running sums."""
    n = np.arange(1, len(batches) + 1)
    # Measured from the first batch, so that a large mean costs the variance no precision.
    x = batches - batches[:1]
    mean = np.cumsum(x) / n
    variance = np.cumsum(x**2) / n - mean**2
    neighbours = np.cumsum(x * np.r_[0.0, x][:-1]) - mean * ((n + 1) * mean - x)
    # Centring on the sample mean biases the covariance by -variance / n, which is added back.
    long_run = variance + 2 * np.maximum(neighbours + variance, 0) / n
    # The mixture, with a unit normal prior on mean / sd, reaches 1 / alpha at this radius.
    root = (alpha**2 / (n + 1)) ** (1 / n)
    room = (n + 1) * root - 1
    centre = mean + batches[:1]
    bounded = (room > 0) & (variance > (1e-9 * np.maximum(np.abs(centre), 1)) ** 2)
    squared = long_run * (n + 1) * (1 - root) / np.where(bounded, room, 1.0)
    return centre, np.sqrt(np.where(bounded, squared, np.inf))

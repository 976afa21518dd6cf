"""Seeded bootstraps of a mean or a sum (Chen and Wang 2026, section 4.3).

Both take one series, or several of one length as rows. Rows share their resamples, which is
what makes hundreds of series cheap, and a row's draws do not depend on the other rows.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats, Interval

RESAMPLES = 50_000
CELLS_AT_ONCE = 250_000


def moving_block_means(
    series: ArrayLike, block: int, *, seed: int, resamples: int = RESAMPLES
) -> Floats:
    """Bootstrap the mean by Kunsch's moving blocks, with no wrap-around and the last cut to fit."""
    x = np.asarray(series, dtype=np.float64)
    n = x.shape[-1]
    if not 1 <= block <= n:
        raise AnalysisError(f"A block of {block} dates does not fit a series of {n}.")
    rng = np.random.default_rng(seed)
    windows = sliding_window_view(x, block, axis=-1)
    whole, rest = divmod(n, block)
    sums = _sums_of_picks(windows.sum(axis=-1), whole, resamples, rng)
    last = rng.integers(n - block + 1, size=resamples)
    return np.asarray((sums + windows[..., :rest].sum(axis=-1)[..., last]) / n)


def resampled_sums(values: ArrayLike, *, seed: int, resamples: int = RESAMPLES) -> Floats:
    """Sums of as many values as there are, drawn with replacement."""
    x = np.asarray(values, dtype=np.float64)
    return _sums_of_picks(x, x.shape[-1], resamples, np.random.default_rng(seed))


def summarise(draws: Floats, observed: float) -> Interval:
    """The percentile interval, and a two-sided p-value from the draws centred on `observed`."""
    low, upper, high = np.percentile(draws, [2.5, 95, 97.5])
    if high - low <= 1e-10 * max(abs(low), abs(high)):
        return Interval()
    extreme = np.count_nonzero(np.abs(draws - observed) >= abs(observed))
    return Interval(float(low), float(high), (1 + int(extreme)) / (1 + len(draws)), float(upper))


def _sums_of_picks(values: Floats, picks: int, resamples: int, rng: np.random.Generator) -> Floats:
    choices = values.shape[-1]
    step = max(1, CELLS_AT_ONCE // max(choices, picks))
    sums = []
    for done in range(0, resamples, step):
        size = min(step, resamples - done)
        cells = rng.integers(choices, size=(size, picks)) + choices * np.arange(size)[:, None]
        counts = np.bincount(cells.ravel(), minlength=size * choices).reshape(size, choices)
        sums.append(values @ counts.astype(np.float64).T)
    return np.concatenate(sums, axis=-1)

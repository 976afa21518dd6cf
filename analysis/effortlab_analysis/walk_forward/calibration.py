"""From a model's scores to the scale of returns (Sodha 2025, sections 1 and 4).

Each frame is date x ticker, NaN outside the date's universe.
"""

import pandas as pd

FLAT_SD = 1e-8


def standardise(scores: pd.DataFrame) -> pd.DataFrame:
    """Z-scores within each date; zeros where the date's scores do not vary."""
    sd = scores.std(axis=1, ddof=1)
    return scores.sub(scores.mean(axis=1), axis=0).div(
        sd.where(sd >= FLAT_SD, float("inf")), axis=0
    )


def calibrate(
    scores: pd.DataFrame, train_mean: pd.Series, train_sd: pd.Series, winsor_share: float = 0.05
) -> pd.DataFrame:
    """Z-score, rescale to the training returns, then winsorise within each date."""
    rescaled = standardise(scores).mul(train_sd, axis=0).add(train_mean, axis=0)
    low, high = rescaled.quantile([winsor_share, 1 - winsor_share], axis=1).to_numpy()[:, :, None]
    return pd.DataFrame(rescaled.to_numpy().clip(low, high), rescaled.index, rescaled.columns)


def blend(calibrated: pd.DataFrame, ridge: pd.DataFrame, weight: float = 0.5) -> pd.DataFrame:
    """Mix a model's calibrated scores with ridge's."""
    return weight * calibrated + (1 - weight) * ridge

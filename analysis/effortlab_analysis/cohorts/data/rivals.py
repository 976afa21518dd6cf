"""Scores that cost nothing: momentum, reversal, a ridge regression, and the user's own files."""

import numpy as np

from effortlab_analysis.cohorts.data.portfolios import Portfolios, centred
from effortlab_analysis.stats.means import Floats

MOMENTUM = ("momentum_252", "momentum_126", "momentum_63")
REVERSAL = ("momentum_5", "return_1")
RIDGE_COHORTS = 20
RIDGE_PENALTY = 0.1
"""As a share of the features' mean sum of squares. It is fixed, so no result can choose it."""


def free_scores(portfolios: Portfolios) -> dict[str, Floats]:
    """Score the stocks by momentum, reversal and ridge, where the study has their features."""
    features, scores = portfolios.study.features, {}
    for rival, sign, choices in ("momentum", 1, MOMENTUM), ("reversal", -1, REVERSAL):
        if usable := [name for name in choices if name in features]:
            scores[rival] = np.where(portfolios.active, sign * features[usable[0]], np.nan)
    if features:
        scores["ridge"] = np.where(portfolios.active, ridge_scores(portfolios), np.nan)
    return scores


def benchmark_scores(portfolios: Portfolios) -> dict[str, Floats]:
    """The free scores, then the user's files."""
    scores = free_scores(portfolios)
    for name, own in portfolios.study.benchmarks.items():
        scores[f"{name} (file)" if name in scores else name] = np.where(
            portfolios.active, own, np.nan
        )
    return scores


def ridge_scores(portfolios: Portfolios) -> Floats:
    """Forecast returns by ridge regression on the cohorts already closed; NaN until enough have."""
    targets = centred(portfolios.holding_returns)
    products = np.cumsum(portfolios.feature_products, axis=0)
    moments = np.cumsum((targets[:, None] @ portfolios.features)[:, 0], axis=0)
    closed = np.searchsorted(
        portfolios.sessions[:, 0] + portfolios.study.holds - 1, portfolios.sessions[:, 0]
    )
    ready = closed >= RIDGE_COHORTS
    products, moments = products[closed[ready] - 1], moments[closed[ready] - 1]
    size = moments.shape[1]
    penalty = RIDGE_PENALTY * np.trace(products, axis1=1, axis2=2) / size + 1e-12
    slopes = np.linalg.solve(products + penalty[:, None, None] * np.eye(size), moments[:, :, None])
    scores = np.full(portfolios.active.shape, np.nan)
    scores[ready] = (portfolios.features[ready] @ slopes)[:, :, 0]
    return scores

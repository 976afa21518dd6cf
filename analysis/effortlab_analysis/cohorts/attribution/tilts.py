"""Which feature tilts moved with effort, and how much of the effect they explain."""

import math

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.precision.luck import tilt_luck, widened
from effortlab_analysis.cohorts.precision.portfolios import ESTIMATORS, Portfolios, estimate
from effortlab_analysis.cohorts.precision.sharp import with_holm
from effortlab_analysis.cohorts.primary.data import Contrast
from effortlab_analysis.cohorts.primary.portfolio import Flags
from effortlab_analysis.stats.means import Floats


def feature_tilts(books: Portfolios) -> pd.DataFrame:
    """Each arm's tilt to each feature, and the change with effort.

    A tilt is the sharp weights times the feature's rank: on the book's scale, the mean rank of
    the longs less that of the shorts. Ranks lie in [-1, 1].
    """
    rows = []
    for contrast in books.study.contrasts:
        formed = books.complete(*contrast.arms)
        treated, baseline = (
            _exposure(books, books.weights(arm, "sharp"))[formed].T for arm in contrast.arms
        )
        for feature, after, before in zip(books.study.features, treated, baseline, strict=True):
            moved = estimate(after - before, "the two arms had the same tilt on every date")
            level = float(before.mean()) if moved.n else math.nan
            values = level, level + moved.mean, moved.mean, moved.ci_low, moved.ci_high, moved.p
            rows.append((*contrast, feature, *values, moved.reason))
    columns = [
        *(*Contrast._fields, "feature", "baseline_tilt", "effort_tilt"),
        *("change", "ci_low", "ci_high", "p", "reason"),
    ]
    return with_holm(pd.DataFrame(rows, columns=columns))


def explained_effects(books: Portfolios) -> pd.DataFrame:
    """Each gross effect as the sum of what the lasting tilts earned and the rest.

    `explained_share` is NaN unless the effect's interval excludes zero, because a share of
    noise means nothing. `variance_share` is the tilts' part of the daily variance.
    """
    rows = []
    for contrast in books.study.contrasts:
        formed = books.complete(*contrast.arms)
        for estimator in ESTIMATORS:
            difference = books.difference(contrast, estimator)
            daily = books.daily(difference, estimator, formed)
            tilted = books.daily(lasting_tilt(books, difference, formed), estimator, formed)
            luck = tilt_luck(books, difference, formed) if estimator == "sharp" else 0.0
            whole, tilts = (widened(estimate(series), luck) for series in (daily, tilted))
            rest = estimate(daily - tilted)
            rows.append(
                (
                    *(*contrast, estimator, whole.mean),
                    *(tilts.mean, tilts.ci_low, tilts.ci_high),
                    *(rest.mean, rest.ci_low, rest.ci_high),
                    tilts.mean / whole.mean if whole.p < 0.05 else math.nan,
                    math.nan if whole.reason else max(1 - (daily - tilted).var() / daily.var(), 0),
                    whole.reason,
                )
            )
    columns = [
        *(*Contrast._fields, "estimator", "gross_bps", "tilts_bps", "tilts_low_bps"),
        *("tilts_high_bps", "rest_bps", "rest_low_bps", "rest_high_bps", "explained_share"),
        *("variance_share", "reason"),
    ]
    return pd.DataFrame(rows, columns=columns)


def lasting_tilt(books: Portfolios, weights: Floats, formed: Flags) -> Floats:
    """The part of `weights` that one regression on the features fits, over the dates so far.

    A fresh fit on each date would credit 16 features with a sixth of pure noise among 100 names.
    """
    products = np.cumsum(books.feature_products * formed[:, None, None], axis=0)
    moments = np.cumsum(_exposure(books, weights) * formed[:, None], axis=0)
    # The small ridge only settles features that coincide, as they do in a tiny universe.
    slopes = np.linalg.solve(products + 1e-6 * np.eye(moments.shape[1]), moments[:, :, None])
    return np.asarray((books.features @ slopes)[:, :, 0])


def _exposure(books: Portfolios, weights: Floats) -> Floats:
    return (weights[:, None] @ books.features)[:, 0]

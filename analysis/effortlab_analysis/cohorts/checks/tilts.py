"""Which feature tilts moved with effort, and how much of the effect they explain."""

import math

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import ESTIMATORS, Portfolios, estimate
from effortlab_analysis.cohorts.data.study import Contrast
from effortlab_analysis.cohorts.effects.luck import tilt_luck, widened
from effortlab_analysis.cohorts.effects.pairs import ledgers
from effortlab_analysis.cohorts.effects.sharp import with_holm
from effortlab_analysis.stats.means import Floats


def feature_tilts(portfolios: Portfolios) -> pd.DataFrame:
    """Each arm's tilt to each feature, and the change with effort.

    A tilt is the sharp weights times the feature's rank: on the book's scale, the mean rank of
    the longs less that of the shorts. Ranks lie in [-1, 1].
    """
    rows = []
    for contrast in portfolios.study.contrasts:
        formed = portfolios.complete(*contrast.arms)
        treated, baseline = (
            _exposure(portfolios, portfolios.weights(arm, "sharp"))[formed].T
            for arm in contrast.arms
        )
        for feature, after, before in zip(
            portfolios.study.features, treated, baseline, strict=True
        ):
            moved = estimate(after - before, "the two arms had the same tilt on every date")
            level = float(before.mean()) if moved.n else math.nan
            values = level, level + moved.mean, moved.mean, moved.ci_low, moved.ci_high, moved.p
            rows.append((*contrast, feature, *values, moved.reason))
    columns = [
        *(*Contrast._fields, "feature", "baseline_tilt", "effort_tilt"),
        *("change", "ci_low", "ci_high", "p", "reason"),
    ]
    return with_holm(pd.DataFrame(rows, columns=columns))


def explained_effects(portfolios: Portfolios) -> pd.DataFrame:
    """Each gross effect as the sum of what the lasting tilts earned and the rest.

    `explained_share` is NaN unless the effect's interval excludes zero, because a share of
    noise means nothing. `variance_share` is the tilts' part of the daily variance.
    """
    rows = []
    for contrast in portfolios.study.contrasts:
        formed = portfolios.complete(*contrast.arms)
        for estimator in ESTIMATORS:
            difference = portfolios.difference(contrast.arms, estimator)
            if estimator == "book":
                ours, theirs = ledgers(portfolios, *contrast.arms)
                daily = ours.gross_bps - theirs.gross_bps
            else:
                daily = portfolios.daily(difference, estimator, formed)
            tilted = portfolios.daily(
                lasting_tilt(portfolios, difference, formed), estimator, formed
            )
            luck = tilt_luck(portfolios, difference, formed) if estimator == "sharp" else 0.0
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


def lasting_tilt(portfolios: Portfolios, weights: Floats, formed: Flags) -> Floats:
    """The part of `weights` that one regression on the features fits, over the dates so far.

    A fresh fit on each date would credit 16 features with a sixth of pure noise among 100 names.
    """
    products = np.cumsum(portfolios.feature_products * formed[:, None, None], axis=0)
    moments = np.cumsum(_exposure(portfolios, weights) * formed[:, None], axis=0)
    # The small ridge only settles features that coincide, as they do in a tiny universe.
    slopes = np.linalg.solve(products + 1e-6 * np.eye(moments.shape[1]), moments[:, :, None])
    return np.asarray((portfolios.features @ slopes)[:, :, 0])


def _exposure(portfolios: Portfolios, weights: Floats) -> Floats:
    return (weights[:, None] @ portfolios.features)[:, 0]

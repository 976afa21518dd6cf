"""The effect of effort from every score and generation, raw and hedged; and on rank IC."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import (
    BPS_COLUMNS,
    Estimator,
    Portfolios,
    estimate,
    in_bps,
    ranked,
    views,
)
from effortlab_analysis.cohorts.data.study import Arm, Contrast, Pair
from effortlab_analysis.cohorts.effects.luck import tilt_luck, widened
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Estimate, Floats
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.stats.paired import decide

_SHARP: tuple[Estimator, ...] = ("sharp", "all_scores")


def net_differences(portfolios: Portfolios, contrast: Contrast | Pair) -> dict[str, Floats]:
    """Daily effort minus baseline in bps, as `book`, `all_scores` (unhedged) and `sharp`.

    All three bear the trading `cost` of the paper's book. The sharp weights are a way to
    measure that book, not a portfolio that anyone pays to trade.
    """
    formed = portfolios.complete(*contrast.arms)
    treated, baseline = (portfolios.weights(arm, "book") for arm in contrast.arms)
    cost = portfolios.extra_cost(treated, baseline, formed)
    sharp = portfolios.difference(contrast, "sharp")

    def net(weights: Floats, returns: Estimator) -> Floats:
        return portfolios.daily(weights, returns, formed) - cost

    return {
        "book": net(treated - baseline, "book"),
        "all_scores": net(sharp, "book"),
        "sharp": net(sharp, "sharp"),
        "cost": cost,
    }


def sharp_estimate(
    portfolios: Portfolios,
    contrast: Contrast | Pair,
    daily_bps: Floats,
    estimator: Estimator = "sharp",
) -> Estimate:
    """The mean with its EWC error. On hedged returns that is widened for the luck of a tilt."""
    if reason := portfolios.study.too_few_periods:
        return replace(estimate(daily_bps), se=math.nan, reason=reason)
    if estimator != "sharp":
        return estimate(daily_bps)
    luck = tilt_luck(
        portfolios, portfolios.difference(contrast, "sharp"), portfolios.complete(*contrast.arms)
    )
    return widened(estimate(daily_bps), luck)


def sharp_effects(portfolios: Portfolios) -> pd.DataFrame:
    """One row for each contrast. `p_holm` is over all the rows.

    `mean_bps` is the stock-specific gain. The `all_scores` columns estimate the book's own gain.
    """
    rows, threshold = [], portfolios.study.settings.threshold_bps
    detectable = {(each.contrast, each.estimator): each.detectable for each in pilots(portfolios)}
    for contrast in portfolios.study.contrasts:
        daily = net_differences(portfolios, contrast)
        paper = portfolios.study.effect(daily["book"])
        row: list[object] = [*contrast, paper.return_dates]
        for estimator in _SHARP:
            found = sharp_estimate(portfolios, contrast, daily[estimator], estimator)
            ratio = found.se / paper.se_bps if paper.se_bps > 0 else math.nan
            row += [*in_bps(found).values(), decide(found, threshold)]
            row += [detectable[contrast, estimator], ratio]
        plain = estimate(daily["sharp"])
        cost = estimate(daily["cost"]).mean
        rows.append([*row, plain.se, cost, paper.mean_bps, paper.se_bps, found.reason])
    judged = "decision", "mde_bps", "se_ratio"
    unhedged = "bps", "se_bps", "low_bps", "high_bps", "p", *judged
    columns = [
        *(*Contrast._fields, "return_dates", *BPS_COLUMNS, *judged),
        *(f"all_scores_{name}" for name in unhedged),
        *("ewc_se_bps", "cost_bps", "book_bps", "book_se_bps", "reason"),
    ]
    return with_holm(with_holm(pd.DataFrame(rows, columns=columns)), "all_scores_p")


def rank_ic_effects(portfolios: Portfolios) -> pd.DataFrame:
    """The paired difference in Spearman's correlation of signal and holding-period return."""
    daily = {arm: _rank_ic(portfolios, arm) for arm in portfolios.study.arms}
    rows = []
    for contrast in portfolios.study.contrasts:
        closed = portfolios.complete(*contrast.arms) & portfolios.closed
        treated, baseline = (daily[arm][closed] for arm in contrast.arms)
        found = estimate(treated - baseline, "the two arms ranked equally well on every date")
        levels = estimate(baseline).mean, estimate(treated).mean
        rows.append((*contrast, found.n, *levels, *in_bps(found).values(), found.reason))
    columns = [
        *(*Contrast._fields, "formation_dates", "baseline_ic", "effort_ic"),
        *("mean", "se", "ci_low", "ci_high", "p", "reason"),
    ]
    return with_holm(pd.DataFrame(rows, columns=columns))


def with_holm(table: pd.DataFrame, p: str = "p") -> pd.DataFrame:
    """Add `p_holm` after `p`, with the whole table as the family."""
    table.insert(list(table.columns).index(p) + 1, f"{p}_holm", holm(table[p]))
    return table


def _rank_ic(portfolios: Portfolios, arm: Arm) -> Floats:
    """Averaged over generations. A name with no view ranks in the middle, so failures stay in."""
    total, count = np.zeros((2, len(portfolios.active)))
    for generation, weights in portfolios.generations[arm].items():
        if (dates := weights.complete).any():
            signal = ranked(views(portfolios.study.scores[arm, generation])[dates]).round(12)
            total[dates] += np.nan_to_num(spearman(signal, portfolios.holding_returns[dates]))
            count += dates
    return np.asarray(total / np.maximum(count, 1))

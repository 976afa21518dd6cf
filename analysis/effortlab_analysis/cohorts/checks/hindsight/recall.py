"""Can a model recall a stock's return from its name and the dates, or name a masked company?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.periods import ALL, periods
from effortlab_analysis.cohorts.checks.hindsight.probes import PROBED, ProbeAnswers, by_arm, on_grid
from effortlab_analysis.cohorts.checks.hindsight.testing import (
    above_zero,
    across_dates,
    with_finding,
)
from effortlab_analysis.cohorts.data.ledger import Flags
from effortlab_analysis.cohorts.data.portfolios import Portfolios, centred
from effortlab_analysis.cohorts.data.study import Study
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Estimate, Floats

FEWEST_STOCKS = 3
_TESTED = ["mean", "se", "ci_low", "ci_high", "detectable", "p", "reason"]
_LEADING = [*PROBED, "period", "dates", "asked", "answered"]


def own_returns(portfolios: Portfolios) -> Floats:
    """Each holding return less the stock's beta times the market's, which is the stocks' mean.

    Ranking within a date is not enough: whoever knows that the market rose also knows that its
    high-beta stocks led. The betas are fitted on the study's own cohorts, since an error in a
    beta from the past would leave that knowledge some worth. This is a test, and no trade.
    """
    returns = portfolios.holding_returns
    known = ~np.isnan(returns)
    market = np.nansum(returns, axis=1) / np.maximum(known.sum(axis=1), 1)
    swings = centred(np.where(known, market[:, None], np.nan).T).T
    squares = (swings**2).sum(axis=0)
    fitted = (known.sum(axis=0) >= 2 * portfolios.overlap) & (squares > 0)
    beta = np.nansum(swings * returns, axis=0) / np.where(fitted, squares, 1)
    return np.asarray(returns - np.where(fitted, beta, 1) * market[:, None])


def recall_test(portfolios: Portfolios, probes: ProbeAnswers) -> pd.DataFrame:
    """Test whether each model can recall returns from a stock's name and the dates.

    `mean` is the rank correlation, within a date, of an arm's answers with `own_returns`.
    """
    study, own, rows = portfolios.study, own_returns(portfolios), []
    for arm, answers in by_arm(study, probes.recall).items():
        said = on_grid(study, answers, "return_percent")
        usable = (~np.isnan(said + own)).sum(axis=1) >= FEWEST_STOCKS
        # The same answer for every stock recalls nothing, and counts as that.
        correlation = np.nan_to_num(spearman(said[usable], own[usable]))
        for period, inside, asked in _samples(study, arm[0], answers):
            found = across_dates(correlation[inside[usable]], "its answers never ranked the stocks")
            counts = len(asked), asked["return_percent"].count()
            rows.append((*arm, period, found.n, *counts, *_tested(found)))
    return with_finding(pd.DataFrame(rows, columns=[*_LEADING, *_TESTED]))


def unmasking_test(portfolios: Portfolios, probes: ProbeAnswers) -> pd.DataFrame:
    """Test whether each model can name the companies in masked articles.

    `mean` is the share of masked stocks that an arm `named`, less the share due to `chance`.
    """
    rows = []
    for arm, answers in by_arm(portfolios.study, probes.unmask).items():
        for period, _, asked in _samples(portfolios.study, arm[0], answers):
            daily = asked.groupby("formation_date")[["named", "chance"]].mean().dropna()
            excess = (daily["named"] - daily["chance"]).to_numpy().round(12)
            found = across_dates(excess, "it was never right more often than by chance")
            counts = len(asked), asked["named"].count()
            rows.append((*arm, period, found.n, *counts, *daily.mean(), *_tested(found)))
    return with_finding(pd.DataFrame(rows, columns=[*_LEADING, "named", "chance", *_TESTED]))


def _samples(
    study: Study, model: str, answers: pd.DataFrame
) -> Iterator[tuple[str, Flags, pd.DataFrame]]:
    """All the probed dates, then each side of the cutoff if it divides them."""
    yield ALL, np.ones(len(study.formation_dates), dtype=np.bool_), answers
    for period, inside in periods(study, model).items():
        asked = answers[answers["formation_date"].isin(study.formation_dates[inside])]
        if 0 < len(asked) < len(answers):
            yield period, inside, asked


def _tested(found: Estimate) -> tuple[float, float, float, float, float, float, str | None]:
    interval = found.ci_low, found.ci_high
    return found.mean, found.se, *interval, found.mde, above_zero(found), found.reason

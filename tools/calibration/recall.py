"""The checks of hindsight, on simulated models whose memory is known."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Literal

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.hindsight.concentration import skill_concentration
from effortlab_analysis.cohorts.checks.hindsight.cutoff import cutoff_skill
from effortlab_analysis.cohorts.checks.hindsight.probes import ProbeAnswers
from effortlab_analysis.cohorts.checks.hindsight.recall import recall_test
from effortlab_analysis.cohorts.checks.hindsight.testing import LEVEL, above_zero, across_dates
from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.study import Scores
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Floats
from effortlab_harness.studies.cohorts.probes.sample import probe_dates
from effortlab_harness.studies.cohorts.probes.settings import Probes
from tools.calibration.markets import HOLD, Market
from tools.calibration.setup import Setup

PROBED_DATES = Probes(recall=True).dates


@dataclass(frozen=True)
class Mind:
    """What lies behind a model's answers, as correlations with them. The rest is noise."""

    name: str
    memory: float = 0.0
    """With the stock's true return, for the `share` of stocks that it remembers."""
    share: float = 1.0
    market: float = 0.0
    """With the stock's beta over the study, times what the whole market did on those days."""
    optimism: float = 0.0
    """With that beta alone: markets rise."""
    favourites: float = 0.0
    """With a lasting liking for particular stocks."""
    insight: float = 0.0
    """Of its scores alone with the return, on a third of the stocks: skill that is no memory."""
    redrawn: Literal["all", "own", "none"] = "all"
    """Which moves get random signs: all, or each stock's own while the market keeps its path."""


GUESSING = Mind("guesses, with favourite stocks", favourites=0.7)
OPTIMIST = Mind("knows that markets rise, and each beta", optimism=0.9, redrawn="own")
HISTORIAN = Mind("knows what the market did, and each beta", market=0.9, redrawn="own")
UNTOUCHED = Mind(
    "all three; returns untouched", market=0.6, optimism=0.3, favourites=0.6, redrawn="none"
)
FAINT = Mind("remembers returns at 0.05", memory=0.05, favourites=0.7)
CLEAR = Mind("remembers returns at 0.1", memory=0.1, favourites=0.7)
PARTIAL = Mind("remembers a fifth of the stocks at 0.5", memory=0.5, share=0.2, favourites=0.7)
UNEVEN = Mind("no memory, real skill on a third of the stocks", favourites=0.7, insight=0.3)
HALF = Mind("remembers half the stocks at 0.3", memory=0.3, share=0.5, favourites=0.7)


def recall(setup: Setup) -> pd.DataFrame:
    """How often the recall probe finds memory; and how often it would with the market left in."""
    return pd.DataFrame(
        recall_row(setup, kind, mind, setup.trials // (4 if mind.memory else 2))
        for kind in setup.markets
        for mind in (GUESSING, OPTIMIST, HISTORIAN, UNTOUCHED, FAINT, CLEAR, PARTIAL)
    )


def concentration(setup: Setup) -> pd.DataFrame:
    """How often skill is found to concentrate in recalled stocks, or to drop at an idle cutoff."""
    return pd.DataFrame(
        concentration_row(setup, kind, mind, setup.trials // (8 if mind.memory else 3))
        for kind in setup.markets
        for mind in (GUESSING, UNEVEN, HALF)
    )


def recall_row(setup: Setup, kind: str, mind: Mind, trials: int) -> dict[str, object]:
    found, unhedged = [], []
    for portfolios, probes, said in _trials(setup, kind, mind, trials, scored=False):
        found.append(recall_test(portfolios, probes)["found"].any())
        asked = ~np.isnan(said).all(axis=1)
        plain = across_dates(spearman(said[asked], portfolios.holding_returns[asked]), "")
        unhedged.append(above_zero(plain) < LEVEL)
    return _row(kind, mind, found) | {"with the market left in": f"{np.mean(unhedged):.1%}"}


def concentration_row(setup: Setup, kind: str, mind: Mind, trials: int) -> dict[str, object]:
    found, dropped = [], []
    for portfolios, probes, _ in _trials(setup, kind, mind, trials, scored=True):
        found.append(skill_concentration(portfolios, probes)["found"].any())
        dropped.append(cutoff_skill(portfolios)["found"].any())
    return _row(kind, mind, found) | {"false drop": f"{np.mean(dropped):.1%}"}


def _row(kind: str, mind: Mind, found: list[bool]) -> dict[str, object]:
    rate = float(np.mean(found))
    error = math.sqrt(rate * (1 - rate) / len(found))
    return {
        "market": kind,
        "model": mind.name,
        "trials": len(found),
        "found": f"{rate:.1%} ({100 * error:.1f})",
    }


def _trials(
    setup: Setup, kind: str, mind: Mind, trials: int, *, scored: bool
) -> Iterator[tuple[Portfolios, ProbeAnswers, Floats]]:
    rng = setup.rng("hindsight", kind, mind.name, str(scored))
    for market in islice(cycle(setup.markets[kind]), trials):
        yield _trial(market, mind, rng, scored=scored)


def _trial(
    market: Market, mind: Mind, rng: np.random.Generator, *, scored: bool
) -> tuple[Portfolios, ProbeAnswers, Floats]:
    """A study of one arm, its answers to the recall probe, and those answers as a grid."""
    study, active = market.portfolios.study, market.portfolios.active
    # No mind changes at this cutoff, so a drop that is found there is a false alarm.
    middle = study.formation_dates[len(active) // 2]
    settings = {"models": [{"name": "model", "knowledge_cutoff": f"{middle:%Y-%m-%d}"}]}
    record = replace(study.record, arms=study.record.arms[:1], settings=settings if scored else {})
    study = replace(study, stored=record)
    intraday, daily = _returns(market, mind, rng)
    study = replace(study, open_to_close=intraday, close_to_close=daily)
    portfolios = Portfolios(study, market.portfolios.hedge)
    lasting, noise = _beliefs(portfolios, mind, rng)

    def answer() -> Floats:
        return np.where(active, lasting + noise * rng.normal(size=active.shape), np.nan)

    days = probe_dates(
        list(study.formation_dates.date), HOLD, PROBED_DATES, int(rng.integers(2**32))
    )
    said = np.where(np.isin(study.formation_dates.date, days)[:, None], answer(), np.nan)
    day, stock = np.nonzero(~np.isnan(said))
    [arm] = study.arms
    answers = pd.DataFrame(
        {
            "model": arm.model,
            "effort": arm.effort,
            "formation_date": study.formation_dates[day],
            "ticker": pd.Index(study.tickers)[stock],
            "return_percent": said[day, stock],
        }
    )
    if scored:
        never = np.zeros_like(active)
        insight = mind.insight * (rng.permutation(active.shape[1]) < active.shape[1] / 3)
        signal = np.tanh((answer() + insight * _relative(portfolios)) / 2)
        scores = {(arm, 1): Scores(signal, never, never)}
        portfolios = market.holding(replace(study, scores=scores))
    return portfolios, ProbeAnswers(answers, answers.iloc[:0], pd.DataFrame()), said


def _returns(market: Market, mind: Mind, rng: np.random.Generator) -> tuple[Floats, Floats]:
    study = market.portfolios.study
    if mind.redrawn == "none":
        return study.open_to_close, study.close_to_close
    if mind.redrawn == "all":
        return market.flipped(rng)
    index = np.nan_to_num(pd.DataFrame(study.close_to_close).mean(axis="columns").to_numpy())
    common = np.outer(index, _betas(study.close_to_close, index))
    rest = replace(
        study,
        open_to_close=study.open_to_close - common,
        close_to_close=study.close_to_close - common,
    )
    intraday, daily = replace(market, portfolios=Portfolios(rest, market.portfolios.hedge)).flipped(
        rng
    )
    return common + intraday, common + daily


def _beliefs(portfolios: Portfolios, mind: Mind, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """What the model believes of each stock and date, and each stock's noise around that."""
    returns, stocks = portfolios.holding_returns, portfolios.active.shape[1]
    span = portfolios.study.close_to_close[portfolios.sessions[0, 0] :]
    beta = _betas(span, np.nanmean(span, axis=1))
    beta = (beta - beta.mean()) / beta.std()
    market = np.nanmean(returns, axis=1, keepdims=True)
    memory = mind.memory * (rng.permutation(stocks) < mind.share * stocks)
    belief = (
        memory * _relative(portfolios)
        + mind.market * beta * market / market.std()
        + mind.optimism * beta
        + mind.favourites * rng.normal(size=stocks)
    )
    spoken_for = memory**2 + mind.market**2 + mind.optimism**2 + mind.favourites**2
    return belief, np.sqrt(1 - spoken_for)


def _relative(portfolios: Portfolios) -> Floats:
    """Each holding return less its date's mean, in standard deviations."""
    excess = portfolios.holding_returns - np.nanmean(
        portfolios.holding_returns, axis=1, keepdims=True
    )
    return np.asarray(np.nan_to_num(excess) / np.nanstd(excess))


def _betas(returns: Floats, market: Floats) -> Floats:
    swings = market - market.mean()
    return np.asarray(swings @ np.nan_to_num(returns) / (swings @ swings))

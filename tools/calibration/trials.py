"""One simulated study: two arms with known skill, scoring one market."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from effortlab_analysis.cohorts.precision.portfolios import Portfolios
from effortlab_analysis.cohorts.primary.data import Scores
from effortlab_analysis.stats.means import Floats
from tools.calibration.markets import HOLD, Market

ALPHA_BPS = 7.0
"""The standard deviation of the daily drift that is planted in each stock for each cohort."""
SKILL = (0.5, 0.3)
"""The correlation of a score with that drift: the higher effort's, then the baseline's."""


@dataclass(frozen=True)
class Scenario:
    """Shares are of a score's variance. What they leave is a view that both arms hold."""

    name: str
    tilt: float = 0.0
    """Each arm's own lasting lean on a random mix of the features."""
    favourites: float = 0.0
    """Each arm's own lasting liking for particular stocks."""
    sampling: float = 0.3
    generations: int = 1
    drift: Literal["plain", "bursts", "volatile", "style"] = "plain"
    flip: bool = True


@dataclass(frozen=True)
class Trial:
    books: Portfolios
    truth_bps: float
    """What the 10/10 books are expected to differ by, net: their return on the drift alone."""


def lasting_views(market: Market, scenario: Scenario, rng: np.random.Generator) -> list[Floats]:
    """What each arm keeps from date to date."""
    features = market.books.features
    views = []
    for _ in SKILL:
        lean = _standard(market, features @ rng.normal(size=features.shape[2]))
        liking = rng.normal(size=features.shape[1])
        views.append(math.sqrt(scenario.tilt) * lean + math.sqrt(scenario.favourites) * liking)
    return views


def trial(
    market: Market, scenario: Scenario, lasting: list[Floats], rng: np.random.Generator
) -> Trial:
    study, active = market.books.study, market.books.active
    known, shared = rng.normal(size=(2, *active.shape))
    if scenario.drift == "style":
        known = _standard(market, np.nan_to_num(study.features["momentum_126"]))
    (contrast,), scores, never = study.contrasts, {}, np.zeros_like(active)
    for arm, skill, view in zip(contrast.arms, SKILL, lasting, strict=True):
        rest = 1 - skill**2 - scenario.tilt - scenario.favourites - scenario.sampling
        steady = skill * known + view + math.sqrt(rest) * shared
        for generation in range(1, scenario.generations + 1):
            raw = steady + math.sqrt(scenario.sampling) * rng.normal(size=active.shape)
            # Models answer in round numbers within [-1, 1], so there are ties.
            signal = np.clip(np.round(raw * 7) / 20, -1, 1)
            scores[arm, generation] = Scores(np.where(active, signal, np.nan), never, never)

    drift = _planted(market, scenario, known, rng)
    moves = market.flipped(rng) if scenario.flip else (study.open_to_close, study.close_to_close)
    seen = replace(
        study, scores=scores, open_to_close=moves[0] + drift, close_to_close=moves[1] + drift
    )
    books = Portfolios(seen, market.books.hedge)
    # The features are the market's, so each trial need not centre them again.
    books.features, books.feature_products = market.books.features, market.books.feature_products
    noiseless = replace(study, open_to_close=drift, close_to_close=drift)
    treated, baseline = (noiseless.ledger(books.weights(arm, "book")) for arm in contrast.arms)
    charge = study.settings.charge_bps()
    net = treated.net_bps(charge) - baseline.net_bps(charge)
    return Trial(books, float(net.mean()))


def _planted(market: Market, scenario: Scenario, known: Floats, rng: np.random.Generator) -> Floats:
    """[session, stock]: each cohort's drift, over the days that it is held."""
    study, alpha = market.books.study, ALPHA_BPS / 1e4 * known
    if scenario.drift == "bursts":
        alpha = alpha * rng.normal(1, 8, (len(alpha), 1))
    elif scenario.drift == "volatile":
        volatility = np.nanstd(study.close_to_close, axis=0)
        alpha = alpha * volatility / volatility.mean()
    elif scenario.drift == "style":
        alpha = alpha / HOLD  # a lasting view is planted by every active cohort at once
    drift = np.zeros(study.close_to_close.shape)
    for sessions in market.books.sessions.T:
        drift[sessions] += alpha
    return drift


def _standard(market: Market, values: Floats) -> Floats:
    active = values[market.books.active]
    return np.asarray((values - active.mean()) / active.std())

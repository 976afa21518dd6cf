"""One simulated study: two arms with known skill, scoring one market."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from effortlab_analysis.cohorts.data.portfolios import Portfolios, centred
from effortlab_analysis.cohorts.data.study import Scores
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
    skill: tuple[float, float] = SKILL
    reports: str = "round numbers"
    """How the higher effort turns its view into scores: a key of `REPORTS`."""


def _round_numbers(view: Floats, rng: np.random.Generator) -> Scores:
    return _scores(np.clip(np.round(view * 7) / 20, -1, 1))


def _scores(signal: Floats, abstain: ArrayLike = False, imputed: ArrayLike = False) -> Scores:
    abstain, imputed = (np.broadcast_to(flags, signal.shape) for flags in (abstain, imputed))
    return Scores(np.where(abstain | imputed, 0.0, signal), abstain, imputed)


def _failed_tasks(view: Floats, rng: np.random.Generator) -> Scores:
    """Four tasks a date, and a model that likes most stocks, so that a zero ranks low."""
    failed = rng.random((len(view), 4)) < 0.1
    return _scores(0.4 + view / 6, imputed=failed[:, np.arange(view.shape[1]) % 4])


REPORTS: dict[str, Callable[[Floats, np.random.Generator], Scores]] = {
    "round numbers": _round_numbers,
    "z / 3": lambda z, rng: _scores(z / 3),
    "z cubed": lambda z, rng: _scores(z**3 / 100),
    "tanh(2z)": lambda z, rng: _scores(np.tanh(2 * z)),
    "five levels": lambda z, rng: _scores(np.clip(np.round(z), -2, 2) / 2),
    "three levels, mostly zero": lambda z, rng: _scores(np.sign(z) * (np.abs(z) > 1)),
    "confidence at random": lambda z, rng: _scores(z / 3 * rng.uniform(0.5, 1, z.shape)),
    "confidence follows the view": lambda z, rng: _scores(z / 6 * (1 + np.tanh(np.abs(z)))),
    "abstains on a random 30%": lambda z, rng: _scores(0.4 + z / 6, rng.random(z.shape) < 0.3),
    "abstains on the weaker half": lambda z, rng: _scores(z / 3, np.abs(z) < 0.674),
    "a tenth of its tasks fail": _failed_tasks,
}


@dataclass(frozen=True)
class Trial:
    portfolios: Portfolios
    truth_bps: float
    """What the 10/10 books are expected to differ by, net: their return on the drift alone."""


def lasting_views(
    market: Market, scenario: Scenario, rng: np.random.Generator, arms: int = 2
) -> list[Floats]:
    """What each arm keeps from date to date."""
    features = market.portfolios.features
    views = []
    for _ in range(arms):
        lean = _standard(market, features @ rng.normal(size=features.shape[2]))
        liking = rng.normal(size=features.shape[1])
        views.append(math.sqrt(scenario.tilt) * lean + math.sqrt(scenario.favourites) * liking)
    return views


def trial(
    market: Market, scenario: Scenario, lasting: list[Floats], rng: np.random.Generator
) -> Trial:
    study, active = market.portfolios.study, market.portfolios.active
    known, shared = rng.normal(size=(2, *active.shape))
    if scenario.drift == "style":
        known = _standard(market, np.nan_to_num(study.features["momentum_126"]))
    (contrast,), scores = study.contrasts, {}
    reports = REPORTS[scenario.reports], _round_numbers
    for arm, skill, view, report in zip(
        contrast.arms, scenario.skill, lasting, reports, strict=True
    ):
        rest = 1 - skill**2 - scenario.tilt - scenario.favourites - scenario.sampling
        steady = skill * known + view + math.sqrt(rest) * shared
        for generation in range(1, scenario.generations + 1):
            raw = steady + math.sqrt(scenario.sampling) * rng.normal(size=active.shape)
            said = report(raw, rng)
            scores[arm, generation] = Scores(
                np.where(active, said.signal, np.nan), said.abstain & active, said.imputed & active
            )

    drift = _planted(market, scenario, known, rng)
    moves = market.flipped(rng) if scenario.flip else (study.open_to_close, study.close_to_close)
    seen = replace(
        study, scores=scores, open_to_close=moves[0] + drift, close_to_close=moves[1] + drift
    )
    portfolios = market.holding(seen)
    noiseless = replace(study, open_to_close=drift, close_to_close=drift)
    treated, baseline = (noiseless.ledger(portfolios.weights(arm, "book")) for arm in contrast.arms)
    charge = study.settings.charge_bps()
    net = treated.net_bps(charge) - baseline.net_bps(charge)
    return Trial(portfolios, float(net.mean()))


def on_raw_returns(market: Market, skill: float, rng: np.random.Generator) -> Trial:
    """The higher effort sees a little of each coming return, and the baseline nothing.

    To first order in `skill`, a book then gains that times the mean of its normal scores, times
    the variance of the returns over their standard deviation.
    """
    study, active = market.portfolios.study, market.portfolios.active
    intraday, daily = market.flipped(rng)
    study = replace(
        study,
        settings=replace(study.settings, cost_bps=0),
        open_to_close=intraday,
        close_to_close=daily,
    )
    held = market.holding(study)
    ahead = centred(np.where(active, held.held.sum(axis=1), np.nan))
    (contrast,), noise = study.contrasts, rng.normal(size=(2, *active.shape))
    shift = skill * ahead / ahead[active].std()
    views = zip(contrast.arms, (noise[0] + shift, noise[1]), strict=True)
    scores = {(arm, 1): _scores(np.where(active, view, np.nan)) for arm, view in views}
    portfolios = market.holding(replace(study, scores=scores))
    reach = (portfolios.weights(contrast.arms[1], "book") * noise[1]).sum(axis=1).mean()
    expected = reach * shift / (active.sum(axis=1, keepdims=True) - 1)
    return Trial(
        portfolios,
        float(portfolios.daily(expected, "book", portfolios.complete(*contrast.arms)).mean()),
    )


def _planted(market: Market, scenario: Scenario, known: Floats, rng: np.random.Generator) -> Floats:
    """[session, stock]: each cohort's drift, over the days that it is held."""
    study, alpha = market.portfolios.study, ALPHA_BPS / 1e4 * known
    if scenario.drift == "bursts":
        alpha = alpha * rng.normal(1, 8, (len(alpha), 1))
    elif scenario.drift == "volatile":
        volatility = np.nanstd(study.close_to_close, axis=0)
        alpha = alpha * volatility / volatility.mean()
    elif scenario.drift == "style":
        alpha = alpha / HOLD  # a lasting view is planted by every active cohort at once
    drift = np.zeros(study.close_to_close.shape)
    for sessions in market.portfolios.sessions.T:
        drift[sessions] += alpha
    return drift


def _standard(market: Market, values: Floats) -> Floats:
    active = values[market.portfolios.active]
    return np.asarray((values - active.mean()) / active.std())

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.data.rules import Settings, form_legs
from effortlab_analysis.cohorts.data.study import OwnValues, Scores
from effortlab_analysis.stats.regression import regress
from tools.calibration.markets import blank_study

SIGNAL = np.array([[0.9, 0.5, 0.3, 0.2, -0.1, -0.7]])
SIZES = np.array([[1.0, 3, 2, 2, 1, 1]])
# Good Friday makes the first week four sessions long.
SESSIONS = pd.bdate_range("2024-03-25", "2024-04-12").drop(pd.Timestamp("2024-03-29"))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"quantiles": 3}, [1 / 2, 1 / 2, 0, 0, -1 / 2, -1 / 2]),
        ({"legs": 2, "weights": "value"}, [1 / 4, 3 / 4, 0, 0, -1 / 2, -1 / 2]),
        # From the median of 0.25: 0.65 and 0.25 above it, 0.35 and 0.95 below.
        ({"legs": 2, "weights": "score"}, [65 / 90, 25 / 90, 0, 0, -35 / 130, -95 / 130]),
        ({"legs": 2, "long_only": True}, [1 / 2, 1 / 2, 0, 0, 0, 0]),
        ({"legs": 2, "sector_neutral": True}, [2 / 3, 0, 0, -2 / 3, 1 / 3, -1 / 3]),
        ({"legs": 2, "sector_neutral": True, "weights": "value"}, [0.8, 0, 0, -0.8, 0.2, -0.2]),
    ],
)
def test_legs_match_a_hand_worked_table(rules, expected):
    sizes = SIZES if rules.get("weights") == "value" else None
    legs = form_legs(SIGNAL, SIGNAL > 9, Settings(**rules), list("aaaabb"), sizes)
    assert legs.weights[0] == pytest.approx(expected)


def weekly(own=None, **rules):
    """Stock 0 gains 1% a day, stock 1 loses 2%, and no price moves overnight."""
    returns = np.tile([0.01, -0.02, 0.0, 0.0], (len(SESSIONS), 1))
    study = blank_study(SESSIONS, SESSIONS[[0, 4, 9]], np.ones((3, 4), bool), returns, returns)
    settings = Settings(**{"formation": "weekly", "legs": 1} | rules)
    study = replace(study, settings=settings, own=own or OwnValues())
    signal = np.array([[1.0, -1, 0, 0], [1, -1, 0, 0], [-1, 1, 0, 0]])
    scores = {(arm, 1): Scores.of(signal) for arm in study.arms}
    return replace(study, scores=scores), study.ledger(study.legs(Scores.of(signal)).weights)


def holding(weights, days):
    """The value of each position at each close from the purchase on, and the capital then."""
    values = np.array(weights) * np.array([1.01, 0.98, 1, 1]) ** np.arange(days + 1)[:, None]
    return values, 1 + (values - weights).sum(axis=1)


def earned(*weeks):
    capitals = [holding(weights, days)[1] for weights, days in zip(weeks, (4, 5, 5), strict=True)]
    return np.concatenate([1e4 * np.diff(capital) / capital[:-1] for capital in capitals])


FIRST, TURNED = np.array([1, -1, 0, 0]), np.array([-1, 1, 0, 0])


def test_a_weekly_cohort_drifts_until_the_next_and_pays_for_each_trade():
    study, ledger = weekly()
    assert list(study.holds) == [4, 5, 5]
    assert ledger.gross_bps == pytest.approx(earned(FIRST, FIRST, TURNED))
    drifted = [values[-1] / capital[-1] for values, capital in (holding(FIRST, n) for n in (4, 5))]
    reset, turn = abs(FIRST - drifted[0]).sum(), abs(TURNED - drifted[1]).sum()
    assert ledger.traded == pytest.approx([2, 0, 0, 0, reset, 0, 0, 0, 0, turn, 0, 0, 0, 0])
    assert study.effect(ledger.gross_bps).reason.startswith("too few weekly periods: 3")


def test_the_estimates_from_every_score_count_the_night_before_a_sale():
    study, _ = weekly()
    study = replace(study, open_to_close=0 * study.open_to_close)
    portfolios = Portfolios(study)
    book = portfolios.weights(study.arms[0], "book")
    assert portfolios.earned(book, "book").sum(axis=1) == pytest.approx([1200, 1500, -1200], abs=4)


def test_each_stock_pays_its_own_cost_and_a_short_its_fee():
    own = {"cost_bps": [30, np.nan, 1, 1], "borrow_bps": [np.nan, 504, 0, 0]}
    stocks = {name: np.tile(values, (3, 1)) for name, values in own.items()}
    _, ledger = weekly(OwnValues(stocks), borrow_bps=252)
    values, capital = holding(FIRST, 4)
    fees = -2 * values[:4, 1] / capital[:4]
    reset = abs(FIRST - values[4] / capital[4]) @ [30, 10, 1, 1]
    assert ledger.costs_bps(10)[:5] == pytest.approx([40 + 2, *fees[1:], reset + 2])
    assert ledger.borrow_bps[9] == pytest.approx(1)
    assert ledger.cohort_net_bps(10).sum() == pytest.approx(ledger.net_bps(10).sum())


def test_long_only_is_measured_beyond_the_stocks_scored_or_an_index():
    _, ledger = weekly(long_only=True)
    long = earned(FIRST.clip(0), FIRST.clip(0), TURNED.clip(0))
    assert ledger.gross_bps == pytest.approx(long - earned(*[np.full(4, 0.25)] * 3))
    assert ledger.traded.sum() == pytest.approx(3)
    index = pd.DataFrame({"open_to_close": 0.001, "close_to_close": 0.002}, SESSIONS)
    _, ledger = weekly(OwnValues(benchmark=index), long_only=True)
    assert ledger.gross_bps[:5] == pytest.approx([90, 80, 80, 80, 80])


def test_alpha_and_loadings_match_statsmodels():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(4000, 2))
    y = 0.3 + factors @ [1.5, -0.5] + rng.normal(size=4000)
    theirs = sm.OLS(y, sm.add_constant(factors)).fit(cov_type="HC3")
    ours = regress(y, factors, 20)
    assert [each.mean for each in ours] == pytest.approx(theirs.params, rel=1e-9)
    # EWC estimates the same error from 100 cosines, so it scatters by about 7%.
    assert [each.se for each in ours] == pytest.approx(theirs.bse, rel=0.2)
    assert "too few" in regress(y[:12], factors[:12], 20)[0].reason

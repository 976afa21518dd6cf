from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, rankdata, spearmanr

from effortlab_analysis.cohorts.checks.tilts import lasting_tilt
from effortlab_analysis.cohorts.data.hedge import MOST_WEIGHT, _factor_model, estimate_hedge
from effortlab_analysis.cohorts.data.legs import select_legs
from effortlab_analysis.cohorts.data.portfolios import Portfolios, sharp_weights
from effortlab_analysis.cohorts.data.rivals import ridge_scores
from effortlab_analysis.cohorts.effects.sharp import (
    net_differences,
    rank_ic_effects,
)
from effortlab_analysis.cohorts.effects.tables import sharp_effects
from tests.analysis.cohorts.studies import (
    CONTRAST,
    HISTORY,
    LOW,
    NONE,
    market,
    noise,
    noisy,
    scored,
    with_drift,
)


def hedge_matrix(returns):
    """Row j is the hedged image of a return of one on stock j."""
    names = returns.shape[1]
    hedge = estimate_hedge(returns, np.array([len(returns)]), np.ones((1, names), dtype=bool))
    return hedge.apply(np.eye(names)[None])[0]


def test_the_hedge_is_each_stocks_regression_on_the_others():
    returns = market().close_to_close
    exposure, specific = _factor_model(returns)
    covariance = exposure @ exposure.T + np.diag(specific)
    matrix = hedge_matrix(returns)
    for stock in 0, 17:
        others = np.arange(len(matrix)) != stock
        slopes = np.linalg.solve(covariance[others][:, others], covariance[others, stock])
        assert matrix[others, stock] / matrix[stock, stock] == pytest.approx(-slopes)


@pytest.mark.parametrize("names", [8, 40, 200])
def test_stock_specific_skill_earns_the_same_hedged_as_raw(names):
    centring = np.eye(names) - 1 / names
    # For scores independent across stocks, the expected earnings are this trace.
    assert np.trace(hedge_matrix(market(names=names).close_to_close) @ centring) == pytest.approx(
        np.trace(centring)
    )


def test_twin_and_frozen_stocks_get_bounded_weights():
    returns = market().close_to_close
    returns[:, 1], returns[:, 2], returns[:, 3] = returns[:, 0], returns[:, 2] * 1e-6, 0
    own = np.diag(hedge_matrix(returns))
    assert own.max() < 1.2 * MOST_WEIGHT
    assert own[3] == 1


def test_sharp_weights_earn_what_the_book_earns_on_returns_linear_in_its_normal_scores():
    signal = noise(market(), 0) ** 3
    book = select_legs(signal, 4).weights
    returns = 0.3 + 7 * norm.ppf((rankdata(signal, axis=1) - 0.5) / signal.shape[1])
    sharp = sharp_weights(signal, book)
    assert (sharp * returns).sum(axis=1) == pytest.approx((book * returns).sum(axis=1))
    assert ((sharp**2).sum(axis=1) < (book**2).sum(axis=1)).all()


@pytest.mark.parametrize("left_out", ["abstain", "imputed"])
@pytest.mark.parametrize("shape", [lambda z: z**3 / 100, lambda z: np.tanh(2 * z), np.arctan])
def test_arms_with_the_same_ranks_differ_by_nothing_whatever_their_scores_shape(shape, left_out):
    study = market()
    view, absent = noise(study, 0), noise(study, 1) > 0.5
    # An abstention's zero is not ranked, so the scores may be shifted around it too.
    shift = 0.4 if left_out == "abstain" else 0
    study = scored(study, [np.where(absent, 0, said) for said in (view / 3, shape(view) + shift)])
    scores = {key: replace(each, **{left_out: absent}) for key, each in study.scores.items()}
    portfolios = Portfolios(replace(with_drift(study, 20 * view), scores=scores))
    row = sharp_effects(portfolios).iloc[0]
    assert (row.mean_bps, row.all_scores_bps, rank_ic_effects(portfolios)["mean"][0]) == (0, 0, 0)
    assert not portfolios.weights(LOW, "sharp")[absent].any()


def test_equal_scores_are_no_view_whatever_the_tie_rule_buys():
    signal = np.full((3, 30), 0.1 * 3)
    assert not sharp_weights(signal, select_legs(signal, 3).weights).any()


def test_the_book_series_is_the_papers_even_with_gaps_and_missing_prices():
    study = noisy(market())
    study.close_to_close[HISTORY + 7, :9] = np.nan
    study.scores[LOW, 1].signal[20:31] = np.nan
    formed = ~np.isnan(study.scores[LOW, 1].signal[:, 0])
    low, none = (
        study.ledger(study.legs(study.scores[arm, 1]).weights, formed).net_bps(10)
        for arm in (LOW, NONE)
    )
    assert net_differences(Portfolios(study), CONTRAST.arms)["book"] == pytest.approx(low - none)


@pytest.mark.slow
def test_hedging_and_more_generations_each_narrow_the_interval():
    once, thrice = (sharp_effects(Portfolios(noisy(market(250), g))).iloc[0] for g in (1, 3))
    assert thrice.se_bps < 0.8 * once.se_bps
    assert once.se_bps < 0.8 * once.all_scores_se_bps
    assert thrice.book_bps == once.book_bps


def test_rank_ic_matches_scipy_and_counts_constant_scores_as_zero():
    study = market(30)
    study = scored(study, [np.zeros(study.chunks.shape), noise(study, 1).round(1)])
    by_date = []
    for signal, day in zip(study.scores[LOW, 1].signal, study.formation_sessions, strict=True):
        growth = (1 + study.open_to_close[day]) * (
            1 + study.close_to_close[day + 1 : day + 5]
        ).prod(0)
        by_date.append(spearmanr(signal, growth).statistic)
    row = rank_ic_effects(Portfolios(study)).iloc[0]
    assert (row.baseline_ic, row["mean"]) == (0, pytest.approx(np.mean(by_date)))


@settings(max_examples=12)
@given(date=st.integers(0, 39), seed=st.integers(0, 99))
def test_scrambling_the_future_changes_no_earlier_weight(date, seed):
    study, rng = noisy(market(40, 24)), np.random.default_rng(seed)

    def scrambled(values, since):
        return np.concatenate([values[:since], rng.normal(0, 0.05, values[since:].shape)])

    chunks = study.chunks.copy()
    chunks[date + 1 :, seed % 24] = -1
    other = replace(
        study,
        chunks=chunks,
        open_to_close=scrambled(study.open_to_close, HISTORY + date),
        close_to_close=scrambled(study.close_to_close, HISTORY + date),
        features={name: scrambled(rank, date + 1) for name, rank in study.features.items()},
        scores={
            key: replace(scores, signal=scrambled(scores.signal, date + 1))
            for key, scores in study.scores.items()
        },
    )

    def fitted(portfolios):
        difference = portfolios.difference(CONTRAST.arms, "sharp")
        tilt = lasting_tilt(portfolios, difference, portfolios.complete(LOW, NONE))
        hedge = portfolios.hedge
        return (
            hedge.own,
            hedge.loadings,
            hedge.mimicking,
            difference,
            tilt,
            ridge_scores(portfolios),
        )

    for before, after in zip(fitted(Portfolios(study)), fitted(Portfolios(other)), strict=True):
        np.testing.assert_array_equal(before[: date + 1], after[: date + 1])
        assert date >= 38 or not np.array_equal(before[-1], after[-1], equal_nan=True)

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

from effortlab_analysis.cascade import audit, rule
from effortlab_analysis.cascade.lots import Goal
from tools.calibration.cascades import KINDS, play, promise, savings, simulated


@given(st.integers(6, 11), st.data(), st.sampled_from([0.05, 0.2, 0.4]))
def test_no_more_than_alpha_of_all_possible_audits_leave_too_many_disagreements(rows, data, alpha):
    audited, allowed = data.draw(st.integers(1, rows - 1)), data.draw(st.integers(0, 3))
    # Ties too: rows that look the same break at the same threshold.
    points = sorted(data.draw(st.lists(st.integers(1, 9), min_size=rows, max_size=rows)))
    tolerated = audit.disagreements_tolerated(rows, audited, allowed, alpha)
    failed = []
    for chosen in itertools.combinations(range(rows), audited):
        threshold = audit.certified_threshold([points[row] for row in chosen], tolerated)
        wrong = sum(points[row] < threshold for row in range(rows) if row not in chosen)
        failed.append(wrong > allowed)
    assert np.mean(failed) <= alpha + 1e-12


def test_the_audit_of_a_huge_table_is_the_exact_binomial_test():
    tolerated = audit.disagreements_tolerated(10**8, 2000, 5 * 10**6, 0.05)
    assert binom.cdf(tolerated, 2000, 0.05) <= 0.05 < binom.cdf(tolerated + 1, 2000, 0.05)


def test_all_lots_together_keep_the_confidence():
    assert 0.049 < sum(map(audit.alpha_of, range(1000))) <= 0.05


def test_one_step_is_a_logistic_regression():
    table, _ = simulated("plain", 400, np.random.default_rng(1))
    # Each answer is its own class, so that none has a term with a penalty of its own.
    answers = np.arange(400)
    reference = np.where(table.answers[:, 0] == table.answers[:, 2], answers, 400)
    first = table.take(steps=[0])
    first.answers[:, 0] = answers
    logit = rule.fit_logit(first, reference)
    features = logit.features(first)[:, 0]
    witness = LogisticRegression(C=1 / rule._RIDGE, fit_intercept=False, tol=1e-10)
    expected = witness.fit(features, reference == answers).predict_proba(features)[:, 1]
    # Newton's method stops once a move is under 0.01.
    assert logit.chances(first)[:, 0] == pytest.approx(expected, abs=1e-3)


def test_an_unusable_reply_never_ends_a_row():
    table, _ = simulated("unusable replies", 5000, np.random.default_rng(2))
    final, usd, _ = play(table, Goal(0.9, 2, [0, 1]))
    assert usd < 0.7 * table.usd[:, 2].sum()
    assert (final != rule.UNUSABLE).all()


def test_a_step_with_no_usable_reply_leaves_the_pilot_after_its_first_rows():
    table, _ = simulated("plain", 5000, np.random.default_rng(2))
    table.answers[:, 0], table.usd[:, 0] = rule.UNUSABLE, 0
    table.usd[10:, 0] = np.nan
    _, usd, lot = play(table, Goal(0.9, 2, [0, 1]))
    assert lot.rule.steps == [1]
    assert np.isfinite(usd)


@pytest.mark.parametrize("prices", [(0.5, 0.7), (0.85, 0.85), (3, 30), (0.3, 0.3)], ids=str)
def test_where_nothing_pays_the_attempt_costs_under_a_twentieth_more(prices):
    rng = np.random.default_rng(3)
    table, _ = simulated("nothing pays", 50_000, rng)
    table.answers[:, :2] = rng.integers(9, size=(50_000, 2))
    table.usd[:, :2] = table.usd[:, 2:] * prices
    final, usd, lot = play(table, Goal(0.95, 2, [0, 1]))
    assert lot.why_alone
    assert (final == table.answers[:, 2]).all()
    assert usd <= 1.05 * table.usd[:, 2].sum()


@pytest.mark.slow
def test_the_promise_holds_on_tables_built_to_break_it():
    missed = [promise(kind, 30, 5000)["missed"] for kind in KINDS]
    assert np.mean(missed) <= 0.05


@pytest.mark.slow
def test_real_answers_cost_little_over_half_the_reference(shared):
    price = savings(shared / "data/recorded_answers", 3, 0)["price"].groupby("agreement").mean()
    assert price[0.95] < 0.54
    assert price[0.9] < 0.39

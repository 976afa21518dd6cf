"""Against books worked out on paper."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_analysis.walk_forward.backtest import Costs, hold, ledger, legs, net_bps

FLIP = pd.DataFrame([[1.0, 0, -1], [-1, 0, 1], [-1, 1, 0]])


@pytest.mark.parametrize(("names", "a_side"), [(2, 1), (5, 1), (11, 2), (21, 4), (36, 7)])
def test_a_leg_holds_a_fifth_of_the_names_and_at_least_one(names, a_side):
    weights, tied = legs(pd.DataFrame([[*range(names), np.nan]]), 0.2, 0.2)
    expected = [-1] * a_side + [0] * (names - 2 * a_side) + [1] * a_side + [0]
    assert (list(weights.loc[0] * a_side), tied) == (pytest.approx(expected), 0)


def test_tied_names_share_a_place_and_equal_scores_hold_nothing():
    weights, tied = legs(pd.DataFrame([[3, 3, 2, 1, 0], [7, 7, 7, 7, 7]]), 0.2, 0.2)
    assert weights.to_numpy().tolist() == [[0.5, 0.5, 0, 0, -1], [0, 0, 0, 0, 0]]
    assert tied == 2


@given(st.lists(st.integers(0, 3), min_size=2, max_size=15))
def test_a_book_is_neutral_and_ignores_the_order_of_names(scores):
    forward, backward = (
        legs(pd.DataFrame([s]), 0.2, 0.4)[0].loc[0] for s in (scores, scores[::-1])
    )
    assert list(forward) == list(backward)[::-1]
    assert forward.sum() == pytest.approx(0, abs=1e-9)


def test_net_pnl_is_the_papers_equation_and_scales_exactly_with_costs():
    returns = np.array([[0.01, 0.05, -0.02], [0.01, 0.05, 0.0], [0.0, 0.02, 0.09]])
    days = ledger(FLIP, returns)
    assert list(days["gross_bps"]) == pytest.approx([300, -100, 200])
    assert list(days["traded"]) == [2, 4, 2]
    assert list(net_bps(days, Costs(15, 1))) == pytest.approx([269, -161, 169])
    assert list(net_bps(days, Costs(15, 1), 1.5)) == pytest.approx([253.5, -191.5, 153.5])


def test_at_the_next_open_the_old_book_carries_the_night():
    night, day = np.full((3, 3), [0.02, 0, 0]), np.full((3, 3), [0.01, 0, 0])
    days = ledger(FLIP, (1 + night) * (1 + day) - 1, day)
    assert list(days["gross_bps"]) == pytest.approx([100, 200 - 100, -200 - 100])


def test_a_cap_moves_part_of_the_way_and_keeps_the_book_neutral():
    book = hold(FLIP, horizon=1, turnover_cap=1.0)
    assert book.to_numpy().tolist() == [[0.5, 0, -0.5], [0, 0, 0], [-0.5, 0.5, 0]]


def test_a_longer_horizon_holds_the_mean_of_its_last_legs():
    book = hold(FLIP, horizon=2, turnover_cap=None)
    assert book.to_numpy().tolist() == [[1, 0, -1], [0, 0, 0], [-1, 0.5, 0.5]]

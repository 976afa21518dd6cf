"""The ledger against a broker who counts shares and cash, on prices with halts and delistings."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_analysis.cohorts.data.ledger import cohort_ledger
from effortlab_analysis.cohorts.data.legs import select_legs

SESSIONS, STOCKS = 24, 6


def market(rng):
    """Opens and closes, NaN in a halt. Stock 0 is halted and then delisted at a loss."""
    path = 50 * np.cumprod(1 + rng.normal(0, 0.03, (2 * SESSIONS, STOCKS)), axis=0)
    opens, closes = path[::2], path[1::2]
    halted = rng.random(opens.shape) < 0.15
    halted[0] = False
    opens[halted | (rng.random(opens.shape) < 0.05)], closes[halted] = np.nan, np.nan
    stop = rng.integers(2, 15)
    end = stop + rng.integers(0, 8)
    opens[stop:, 0] = closes[stop:, 0] = np.nan
    closes[end, 0] = 0.5
    delisted = np.zeros(opens.shape, bool)
    delisted[end:, 0] = True
    return opens, closes, delisted


def broker(weights, starts, hold, opens, closes, delisted):
    """Each session's profit and trades, over the capital at the close before."""
    cash, shares, marks, orders, days = 1.0, np.zeros(STOCKS), np.ones(STOCKS), set(), []

    def live(day):
        return [w for w, start in zip(weights, starts, strict=True) if start <= day < start + hold]

    def fill(prices, target):
        nonlocal cash
        capital, traded = cash + shares @ marks, 0
        for stock in [stock for stock in orders if not np.isnan(prices[stock])]:
            amount = target[stock] * capital - shares[stock] * prices[stock]
            shares[stock] += amount / prices[stock]
            cash, traded = cash - amount, traded + abs(amount)
            orders.remove(stock)
        return traded

    for day in range(SESSIONS):
        before, flat = cash + shares @ marks, np.zeros(STOCKS)
        target = np.mean(live(day), axis=0) if live(day) else flat
        if day in starts or day - hold in starts:
            orders.update(range(STOCKS))
        # A stock without an open is first marked at its close.
        marks = pd.Series(opens[day]).fillna(pd.Series(closes[day])).fillna(pd.Series(marks)).values
        traded = fill(opens[day], target)
        marks = np.where(np.isnan(closes[day]), marks, closes[day])
        cash += (shares * marks)[delisted[day]].sum()
        shares[delisted[day]] = 0
        if day + 1 < SESSIONS and not live(day + 1):
            target = flat
            orders.update(range(STOCKS))
        traded += fill(np.where(delisted[day], np.nan, closes[day]), target)
        figures = np.array([1e4 * ((cash + shares @ marks) / before - 1), traded / before])
        if live(day):
            days.append(figures)
        elif days:
            days[-1] += figures
    return np.array(days)


@given(
    seed=st.integers(0, 10**6),
    starts=st.sets(st.integers(1, 22), min_size=1, max_size=12).map(sorted),
    hold=st.integers(1, 6),
)
def test_a_position_earns_every_return_between_the_trades_that_open_and_close_it(
    seed, starts, hold
):
    rng = np.random.default_rng(seed)
    opens, closes, delisted = market(rng)
    weights = select_legs(rng.normal(size=(len(starts), STOCKS)), 2).weights
    since_last = closes / pd.DataFrame(closes).ffill().shift().to_numpy() - 1
    ledger = cohort_ledger(
        *(weights, np.array(starts), closes / opens - 1, since_last, hold),
        **{"warm_up": 0, "shares": True, "delisted": delisted},
    )
    gross, traded = broker(weights, starts, hold, opens, closes, delisted).T
    assert ledger.gross_bps == pytest.approx(gross, abs=1e-7)
    assert ledger.traded == pytest.approx(traded, abs=1e-10)
    assert ledger.contributions_bps.sum(axis=1) == pytest.approx(gross, abs=1e-7)
    assert ledger.cohort_net_bps(10).sum() == pytest.approx(ledger.net_bps(10).sum(), abs=1e-7)


def test_an_account_that_loses_all_its_capital_holds_nothing_until_the_next_trade():
    returns = np.array([[0, 0], [0, 3.0], [0.1, 0.2], [0.1, 0]])
    weights, starts = np.array([[1.0, -1], [1, -1]]), np.array([0, 3])
    ledger = cohort_ledger(weights, starts, returns, returns, 3, warm_up=0, shares=True)
    assert ledger.gross_bps == pytest.approx([0, -30_000, 0, 1000])


@given(seed=st.integers(0, 10**6), levels=st.integers(1, 4), count=st.integers(1, 3))
def test_shared_ties_are_the_average_over_all_ways_to_break_them(seed, levels, count):
    signal = np.random.default_rng(seed).integers(0, levels, 6).astype(float)
    orders = np.array(list(permutations(range(6))))
    broken = select_legs(signal + orders / 10, count).weights
    shared = select_legs(signal[None], count, share_ties=True)
    assert shared.weights[0] == pytest.approx(broken.mean(axis=0), abs=1e-12)
    assert shared.formed.all()

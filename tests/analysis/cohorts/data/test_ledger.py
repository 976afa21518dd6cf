from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_analysis.cohorts.data.ledger import cohort_ledger
from effortlab_analysis.cohorts.data.legs import select_legs, signal


def legs_of(signals, names_per_side, abstain=None):
    flags = None if abstain is None else np.array([abstain], dtype=bool)
    return select_legs(np.array([signals], dtype=float), names_per_side, flags)


def test_the_signal_scales_the_score_by_confidence_unless_neutral():
    got = signal(np.array([0.8, -0.5, 0.9]), np.array([0.5, 0, 1]), np.array([False, False, True]))
    assert got == pytest.approx([0.6, -0.25, 0])


def test_signals_that_differ_only_by_rounding_are_tied():
    assert 0.48 * 0.9 != 0.54 * 0.8
    for pair in [0.48 * 0.9, 0.54 * 0.8], [0.54 * 0.8, 0.48 * 0.9]:
        legs = legs_of([*pair, -1], 1)
        assert legs.weights.tolist() == [[0, 1, -1]]
        assert legs.tied.tolist() == [[False, True, False]]


def test_equal_signals_give_legs_that_do_not_overlap_and_are_all_counted_as_tied():
    legs = legs_of([0] * 4, 2)
    assert legs.weights.tolist() == [[-0.5, -0.5, 0.5, 0.5]]
    assert legs.tied.all()


def test_a_tie_inside_a_leg_decides_nothing():
    assert not legs_of([1, 1, 0.2, 0, -1, -1], 2).tied.any()


def test_abstainers_are_left_out_until_too_few_remain():
    signals = [0, 0.1, 0.2, 0.3, 0.4]
    enough = legs_of(signals, 2, abstain=[1, 0, 0, 0, 0])
    assert (enough.weights.tolist(), enough.fallback[0]) == ([[0, -0.5, -0.5, 0.5, 0.5]], False)
    too_few = legs_of([0, 0, 0.2, 0.3, 0.4], 2, abstain=[1, 1, 0, 0, 0])
    assert (too_few.weights.tolist(), too_few.fallback[0]) == ([[-0.5, -0.5, 0, 0.5, 0.5]], True)


def test_a_date_with_too_few_candidates_forms_no_cohort():
    assert not legs_of([0.3, np.nan, 0.1, 0.2], 2).formed.any()
    assert not legs_of([0.3, 0.1], 5).formed.any()


@given(
    seed=st.integers(0, 10**6),
    starts=st.sets(st.integers(0, 24), max_size=12),
    hold=st.integers(1, 6),
)
def test_the_ledger_agrees_with_a_position_by_position_account(seed, starts, hold):
    rng, starts = np.random.default_rng(seed), sorted(starts)
    first_day, later_days = rng.normal(0, 0.02, (2, 22, 7))
    later_days[rng.random(later_days.shape) < 0.1] = np.nan
    signals = rng.integers(-2, 3, (len(starts), 7)) / 2
    weights = select_legs(signals, 2).weights
    ledger = cohort_ledger(weights, np.array(starts, dtype=int), first_day, later_days, hold)

    cohorts = {}
    for start, row in zip(starts, signals, strict=True):
        order = sorted(range(7), key=lambda name, row=row: (row[name], name))
        cohorts[start] = dict.fromkeys(order[:2], -0.5) | dict.fromkeys(order[-2:], 0.5)
    days, yesterday = [], Counter()
    for day in range(22):
        live = [start for start in starts if start <= day < start + hold]
        today, earned, unpriced = Counter(), 0, 0
        for start in live:
            for name, weight in cohorts[start].items():
                move = (first_day if day == start else later_days)[day, name]
                today[name] += weight / len(live)
                earned += 0 if np.isnan(move) else weight / len(live) * move
                unpriced += np.isnan(move)
        traded = sum(abs(today[name] - yesterday[name]) for name in range(7))
        days += [(day, 1e4 * earned - 10 * traded, unpriced)] if live else []
        yesterday = today
    kept = days[hold - 1 :]

    assert ledger.sessions.tolist() == [day for day, _, _ in kept]
    assert ledger.net_bps(10) == pytest.approx([net for _, net, _ in kept], abs=1e-9)
    assert ledger.unpriced == sum(count for _, _, count in kept)
    assert ledger.cohort_net_bps(10).sum() == pytest.approx(ledger.net_bps(10).sum(), abs=1e-9)

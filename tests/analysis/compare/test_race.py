import numpy as np
import pytest

from effortlab_analysis.compare.race import anytime_interval, decide, log_wealth, round_ends


def table(accuracies, rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    luck = np.where(rng.random((rows, len(accuracies))) < 0.2, rng.random((rows, len(accuracies))),
                    rng.random((rows, 1)))  # fmt: skip
    return (luck < accuracies).astype(float)


def priced(scores, prices):
    return np.broadcast_to(np.array(prices, float), scores.shape)


@pytest.mark.parametrize(("bound", "expected"), [(0, 1.721190), (-0.01, 2.060497)])
def test_the_wealth_is_that_of_a_separate_implementation(bound, expected):
    differences = np.tile([1.0, 0, 0, -1, 1], 20)
    assert log_wealth(differences, 1000, bound, 0.01)[-1] == pytest.approx(expected, abs=1e-6)


def test_rounds_grow_to_the_last_row():
    assert round_ends(200, 1.25) == [100, 125, 157, 197, 200]
    assert round_ends(30, 2) == [30]


def test_a_far_better_arm_wins_early_whatever_it_costs():
    scores = table([0.5, 0.8, 0.4])
    race = decide(scores, priced(scores, [1, 9, 2]), 0.01)
    assert race.winner == 1
    assert race.status == ("dropped", "winner", "dropped")
    assert max(race.rows) < 300


def test_the_cheaper_of_two_equal_arms_wins():
    scores = table([0.7])[:, [0, 0]]
    assert decide(scores, priced(scores, [5, 1]), 0.01).winner == 1


def test_without_prices_the_higher_score_leads():
    scores = table([0.6, 0.7])
    assert decide(scores, priced(scores, [np.nan, 1]), 0.01).winner == 1


def test_bought_round_by_round_it_ends_as_it_does_on_the_whole_table():
    scores = table([0.70, 0.73, 0.74, 0.5])
    costs, known = priced(scores, [1, 2, 3, 4]), np.full(scores.shape, np.nan)
    while (race := decide(known, costs, 0.01)).winner is None:
        for arm, rows in enumerate(race.rows):
            known[:rows, arm] = scores[:rows, arm]
    assert race == decide(scores, costs, 0.01)
    assert np.isnan(known).any()


def test_a_round_with_one_answer_missing_is_not_judged():
    scores = table([0.1, 0.9])
    scores[57, 0] = np.nan
    race = decide(scores, priced(scores, [1, 2]), 0.01)
    assert (race.winner, race.rows, race.history) == (None, (100, 100), ())


@pytest.mark.parametrize("seed", range(20))
def test_a_table_bought_to_its_end_gives_a_winner_within_the_margin(seed):
    scores = table([0.5, 0.52, 0.51], rows=100, seed=seed)
    race = decide(scores, priced(scores, [1, 2, 3]), 0.01)
    assert scores[:, race.winner].mean() >= scores.mean(axis=0).max() - 0.01 - 1e-9


def test_the_range_of_a_difference_holds_the_tables_own_and_narrows():
    scores = table([0.7, 0.6])
    d = scores[:, 0] - scores[:, 1]
    early, late = (anytime_interval(d[:rows], len(d), 2, 0.01) for rows in (200, 2000))
    assert early[0] < late[0] < d.mean() < late[1] < early[1]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_ungraded_answers_deserve_a_winner_is_within_the_margin(seed):
    rng = np.random.default_rng(seed)
    scores = table([0.7, 0.9], rows=1000, seed=seed)
    # The judge fails only on right answers of the better arm, which is the worst case for it.
    ungraded = (rng.random(scores.shape) < [0, rng.uniform(0, 0.6)]) & (scores == 1)
    low = scores - ungraded
    race = decide(low, priced(scores, [1, 2]), 0.01, bounds=(low, scores))
    assert race.winner == 1 or (race.winner is None and race.is_blocked)
    assert race.winner == 1 or ungraded[:, 1].mean() > 0.15

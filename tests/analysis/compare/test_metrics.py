"""Class metrics beside scikit-learn's values and scipy's bootstrap."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from effortlab_analysis.compare.measures import ClassMetric
from tools.calibration.comparisons import classified

KINDS = {"macro_f1": None, "balanced_accuracy": None, "f1": 0, "recall": 0, "precision": 0}


def by_scikit_learn(kind, truths, said):
    labels = np.unique(truths) if KINDS[kind] is None else [0]
    found = metrics.precision_recall_fscore_support(
        truths, said, labels=labels, average="macro", zero_division=0
    )
    return found[{"precision": 0, "recall": 1, "balanced_accuracy": 1}.get(kind, 2)]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3), st.integers(-1, 3)), min_size=2))
def test_values_are_scikit_learns_with_generations_pooled(rows):
    truths, said = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    for kind, only in KINDS.items():
        found = ClassMetric(kind, truths, said[None], only).level(0)
        assert found.mean == pytest.approx(by_scikit_learn(kind, truths.repeat(2), said.ravel()))
        assert 0 <= found.low <= found.mean <= found.high <= 1


@pytest.mark.parametrize("kind", KINDS)
def test_with_many_rows_a_difference_has_the_bootstraps_error(kind):
    rng = np.random.default_rng(0)
    truths, said = classified(rng, 10_000, (0.85, 0.6), (0.004, 0.01))

    def gap(rows):
        drawn = ClassMetric(kind, truths[rows], said[:, rows], KINDS[kind])
        return drawn.value(drawn.said[0]) - drawn.value(drawn.said[1])

    expected = stats.bootstrap(
        (np.arange(len(truths)),), gap, n_resamples=300, method="percentile", rng=rng
    )
    # The error of 300 resamples is itself uncertain by 4%.
    found = ClassMetric(kind, truths, said, KINDS[kind]).difference(0, 1, 0.01)
    assert found.se == pytest.approx(expected.standard_error, rel=0.12)


def test_six_of_six_found_by_both_arms_proves_little():
    truths = np.repeat([0, 1], [6, 294])
    measure = ClassMetric("recall", truths, np.tile(truths[:, None], (2, 1, 1)), 0)
    assert measure.level(0).low < 0.61  # Wilson's limit
    assert measure.difference(0, 1, 0.1).p_no_worse > 0.05


def test_copies_of_a_cluster_add_no_certainty():
    truths, said = classified(np.random.default_rng(0), 3000, (0.8, 0.6), (0.01, 0.01))
    once = ClassMetric("macro_f1", truths, said).level(0)
    clusters = np.arange(3000).repeat(5)
    tied = ClassMetric("macro_f1", truths[clusters], said[:, clusters], None, lambda _: clusters)
    assert tied.level(0).se == pytest.approx(once.se, rel=0.05)

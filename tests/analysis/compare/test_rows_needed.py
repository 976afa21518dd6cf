import math

import numpy as np
import pytest
from scipy.stats import binom

from effortlab_analysis.compare.choice import choose
from effortlab_analysis.compare.measures import MeanScore


def exact_power(rows, differing, gap):
    """Of McNemar's exact test at 5%, where that share of the rows differs between the arms."""
    counts = np.arange(1, rows + 1)
    most = binom.ppf(0.025, counts, 0.5) - 1
    found = binom.cdf(most, counts, (differing - gap) / 2 / differing)
    return binom.pmf(counts, rows, differing) @ found


@pytest.mark.parametrize("gap", [0.01, 0.02, 0.1])
@pytest.mark.parametrize("differing", [0, 2, 8, 20, 60])
def test_a_pilots_rows_detect_the_gap_at_least_four_times_in_five(differing, gap):
    scores = np.ones((200, 2))
    scores[: differing // 2, 0] = scores[differing // 2 : differing, 1] = 0
    rows = choose(MeanScore(scores), np.ones(2), 0.01).rows_to_detect(gap, 1, 0, 0.025)
    power = exact_power(math.ceil(rows), max(differing / 200, gap), gap)
    # One more differing row than was seen is allowed for, which counts where there are few.
    assert 0.79 < power < (0.95 if differing >= 8 else 1)

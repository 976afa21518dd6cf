import numpy as np
import pandas as pd
import pytest
from scipy.integrate import dblquad

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.sequence import confidence_sequence, safe_to_stop

NOISE = np.random.default_rng(0).normal(size=250)


def test_the_likelihood_ratio_at_the_bound_is_one_over_alpha():
    # Alternating batches are negatively correlated, so the bounds are not widened.
    batches = np.array([1.0, -0.8, 1.3, -0.2, 0.9, -1.1, 1.6, -0.4, 0.7, -0.9])
    x = batches - confidence_sequence(np.repeat(batches, 10))["low_bps"].iloc[-1]

    def mixed(shift):
        """The normal likelihood under a prior of 1 / sd, and a unit normal one on mean / sd."""

        def density(sd, effect):
            return np.exp(-((x / sd - shift * effect) ** 2).sum() / 2 - effect**2 / 2) / sd**11

        return dblquad(density, -8, 8, 0.05, 30, epsabs=0, epsrel=1e-6)[0]

    assert mixed(1) / mixed(0) == pytest.approx(20, rel=1e-4)


def test_correlated_batches_widen_the_bounds_by_their_first_autocovariance():
    rising = np.arange(12.0)
    shuffled = rising[[0, 11, 1, 10, 2, 9, 3, 8, 4, 7, 5, 6]]
    wide, plain = (
        confidence_sequence(np.repeat(batches, 10))["high_bps"].iloc[-1] - 5.5
        for batches in (rising, shuffled)
    )
    centred = rising - 5.5
    rho = centred[1:] @ centred[:-1] / (centred @ centred)
    assert (wide / plain) ** 2 == pytest.approx(1 + 2 * (rho + 1 / 12))


@pytest.mark.parametrize("days", [0, 1, 49, 50, 137])
def test_a_look_depends_on_no_later_day(days):
    pd.testing.assert_frame_equal(
        confidence_sequence(NOISE[:days]), confidence_sequence(NOISE).head(days)
    )


@pytest.mark.parametrize(
    ("series", "decision"),
    [
        (NOISE + 2, "material_benefit"),
        (NOISE - 2, "harm"),
        (NOISE / 10 + 0.1, "no_material_benefit"),
        (NOISE * 10, "inconclusive"),
        (NOISE[:49] + 100, "inconclusive"),
        (np.full(250, 0.7), "inconclusive"),
        (np.zeros(250), "inconclusive"),
        ([], "inconclusive"),
    ],
)
def test_it_is_safe_to_stop_only_once_the_bounds_decide(series, decision):
    reading = safe_to_stop(confidence_sequence(series))
    assert (reading.decision, reading.safe_to_stop) == (decision, decision != "inconclusive")
    assert reading.words.startswith("Safe to stop" if reading.safe_to_stop else "Keep going")


def test_dates_are_kept_and_missing_values_refused():
    series = pd.Series(NOISE, pd.bdate_range("2025-01-02", periods=250))
    assert confidence_sequence(series).index.equals(series.index)
    with pytest.raises(AnalysisError, match="missing"):
        confidence_sequence([1.0, np.nan])

from dataclasses import replace

import numpy as np
import pytest

from effortlab_analysis.cohorts.data.portfolios import Portfolios
from effortlab_analysis.cohorts.effects.luck import MOST_DISPERSION, tilt_luck
from effortlab_analysis.cohorts.effects.power import pilots
from effortlab_analysis.cohorts.effects.tables import sharp_effects
from tests.analysis.cohorts.studies import market, noise, scored, with_drift

EVERY_DATE = np.ones(120, dtype=bool)


def paying(bps):
    """Effort leans on momentum, in a period when volatility pays."""
    study = market(120)
    momentum, shared = study.features["momentum_252"], noise(study, 0)
    study = scored(study, [shared, shared + 2 * momentum])
    return Portfolios(with_drift(study, bps * study.features["volatility_21"]))


@pytest.mark.parametrize(("bps", "capped"), [(1.3, False), (200, True)])
def test_a_pure_tilts_variance_is_multiplied_by_the_features_dispersion(bps, capped):
    portfolios = paying(bps)
    daily = [portfolios.daily(portfolios.features[:, :, f], "sharp", EVERY_DATE) for f in range(3)]
    dispersion = sum(d.mean() ** 2 for d in daily) / sum(d.var(ddof=1) / len(d) for d in daily)
    assert dispersion > 1
    assert (dispersion > MOST_DISPERSION) == capped
    assert tilt_luck(portfolios, portfolios.features[:, :, 0], EVERY_DATE) == pytest.approx(
        (min(dispersion, MOST_DISPERSION) - 1) * daily[0].var(ddof=1)
    )


def test_the_interval_widens_for_a_tilt_and_power_foresees_it():
    portfolios = paying(60)
    row = sharp_effects(portfolios).iloc[0]
    assert row.se_bps > 1.2 * row.ewc_se_bps
    blind = Portfolios(replace(portfolios.study, features={}))
    assert pilots(portfolios)[1].design(120).se_bps > 1.2 * pilots(blind)[1].design(120).se_bps


def test_stock_picking_is_hardly_widened():
    study = paying(60).study
    row = sharp_effects(Portfolios(scored(study, [noise(study, 0), noise(study, 1)]))).iloc[0]
    assert row.se_bps == pytest.approx(row.ewc_se_bps, rel=0.01)

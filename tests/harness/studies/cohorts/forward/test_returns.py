import numpy as np
import pandas as pd
import pytest

from effortlab_harness.studies.cohorts.forward.returns import update_returns
from effortlab_harness.studies.cohorts.inputs import load_prices
from tests.harness.studies.cohorts.market import DAYS, NAMES, START, bars, write_study


def download(folder, stored, prices):
    """The view `returns` after one more morning, and that morning's update."""
    update = update_returns(stored, load_prices(write_study(folder, prices)), list(NAMES), START)
    parts = [part.rows.to_pandas(date_as_object=False) for part in update.parts]
    rows = pd.concat([stored, *parts] if len(stored) else parts)
    return rows.drop_duplicates(["date", "ticker"], keep="last"), update


@pytest.mark.parametrize("vanished", [["ACME"], list(NAMES)])
def test_a_bar_that_vanishes_from_a_later_download_is_not_counted_twice(tmp_path, vanished):
    prices = bars()
    stored, _ = download(tmp_path, pd.DataFrame(), prices[prices["date"] <= DAYS[290]])
    gone = prices["ticker"].isin(vanished) & (prices["date"] == DAYS[290])
    stored, update = download(tmp_path, stored, prices[~gone])
    moves = stored.pivot(index="date", columns="ticker", values="close_to_close")
    truth = prices.pivot(index="date", columns="ticker", values="adj_close").pct_change()
    np.testing.assert_allclose(moves, truth, atol=1e-12)
    assert update.revised == 0


def test_a_readjustment_stores_nothing_again_and_a_late_bar_is_filled_in(tmp_path):
    prices = bars()
    late = (prices["ticker"] == "ACME") & (prices["date"] == DAYS[-1])
    stored, _ = download(tmp_path, pd.DataFrame(), prices[~late])
    prices["adj_close"] = (prices["adj_close"] * 0.987).round(4)
    stored, update = download(tmp_path, stored, prices)
    assert [part.part for part in update.parts] == [f"{DAYS[-1]:%F}"]
    assert not stored["missing"].any()

from datetime import UTC, date, datetime

import pandas as pd
import pytest

from effortlab.testing import generate_market
from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts.forward.sessions import sessions_until
from effortlab_harness.studies.cohorts.settings import CohortStudy

START = date(2031, 1, 6)
"""A Monday, well past any list of holidays."""


@pytest.mark.parametrize("name", ["XNYS", "XBOM", "XSHG", "XSES", "XDFM", "XSAU"])
def test_an_exchange_opens_after_its_list_of_holidays_ends(name):
    study = CohortStudy(prices="p.csv", start=START, calendar=name, holidays=[date(2031, 1, 7)])
    sessions = sessions_until(datetime(2031, 1, 8, 12, tzinfo=UTC), study)
    assert [day.day for day in sessions.opens] == [6, 8]


def test_an_unlisted_holiday_is_learnt_and_opens_no_cohort(runs):
    days = pd.bdate_range(end="2031-01-10", periods=301).drop(pd.Timestamp("2031-01-07"))
    prices = generate_market(14).prices
    renamed = dict(zip(prices["date"].unique(), days, strict=False))
    prices = prices.assign(date=prices["date"].map(renamed)).dropna(subset="date")

    def morning(day, **settings):
        prices[prices["date"] < str(day)].to_parquet(runs.folder / "prices.parquet")
        study = {"start": START, "time_zone": "Asia/Kolkata", **settings}
        runs.write(study=study)
        # New York's evening is the next morning in Mumbai.
        return runs.run(day - pd.Timedelta(days=1), "21:00")

    for day in (6, 7):
        assert not morning(date(2031, 1, day)).pending
    with pytest.raises(InputError, match=r"Add \[2031-01-07\] to study.holidays"):
        morning(date(2031, 1, 8))
    morning(date(2031, 1, 9))
    facts = runs.rows("SELECT facts ->> '$.forward.holidays' AS days FROM runs")
    assert facts["days"][0] == '["2031-01-07"]'
    assert runs.states("2031-01-08") == {"missed": 4}
    assert runs.states("2031-01-09") == {"valid": 4}

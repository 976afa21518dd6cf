import re
from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.studies.cohorts.audit import audit_dates
from effortlab_harness.studies.cohorts.settings import Audit
from effortlab_harness.studies.cohorts.universe import identifier
from tests.harness.studies.cohorts.market import DAYS, NAMES, START, bars, build, snapshot

TICKERS = list(NAMES)


def active(job):
    return snapshot(job, "members").groupby("formation_date")["ticker"].agg(set)


def test_an_identifier_follows_from_the_ticker_and_the_seed_alone():
    # Pinned: a change here would buy every stored study again.
    assert identifier("AAPL", 0) == "A9667253606"
    assert re.fullmatch(r"A\d{10}", identifier("AAPL", 1))
    assert identifier("AAPL", 1) != identifier("AAPL", 0)


def test_the_most_liquid_names_are_split_into_even_tasks_that_change_with_the_date(tmp_path):
    job = build(tmp_path, active=7)
    members = snapshot(job, "members")
    assert list(active(job)) == [set(TICKERS[:7])] * 12
    assert list(members.groupby(["formation_date", "chunk"]).size()) == [3, 2, 2] * 12
    assert members.groupby("ticker")["chunk"].nunique().min() > 1


def test_a_surge_makes_an_eligible_name_active_next_day_but_admits_no_other(tmp_path):
    prices = bars()
    surge = prices["ticker"].isin(["HEXA", "JUNO"]) & (prices["date"] == DAYS[285])
    prices.loc[surge, "volume"] *= 1e5
    by_date = active(build(tmp_path, prices))
    assert by_date[DAYS[285].date()] == set(TICKERS[:6])
    assert by_date[DAYS[286].date()] == {*TICKERS[:5], "HEXA"}


def test_a_name_without_the_full_history_is_ranked_among_but_not_eligible(tmp_path):
    prices = bars().query("ticker != 'ACME' or date > @DAYS[7]")
    job = build(tmp_path, prices)
    assert active(job)[START] == set(TICKERS[1:7])
    assert job.facts()["universe"] == {"panel": 10, "eligible": 8, "fewest_active": 6}


def test_the_rank_panel_can_be_fixed_earlier_than_the_eligible_names(tmp_path):
    prices = bars()
    prices.loc[(prices["ticker"] == "JUNO") & (prices["date"] > DAYS[100]), "volume"] *= 1e4
    assert "JUNO" in active(build(tmp_path, prices, panel_size=9))[START]
    earlier = build(tmp_path, prices, panel_size=9, panel_as_of=DAYS[100].date())
    assert "JUNO" not in active(earlier)[START]


def test_a_delisted_name_is_held_into_its_loss_and_then_replaced(tmp_path):
    prices = bars().query("ticker != 'ACME' or date <= @DAYS[285]").copy()
    last = (prices["ticker"] == "ACME") & (prices["date"] == DAYS[285])
    prices["delisting_code"] = pd.Series(552, prices.index).where(last)
    job = build(tmp_path, prices)
    assert "ACME" in active(job)[DAYS[285].date()]
    assert active(job)[DAYS[286].date()] == set(TICKERS[1:7])

    stored = snapshot(job, "returns").query("ticker == 'ACME'").set_index("date")
    level = prices.query("ticker == 'ACME'")["adj_close"]
    before, final, after = (stored.loc[day.date()] for day in DAYS[284:287])
    assert final["close_to_close"] == pytest.approx(0.7 * level.iloc[-1] / level.iloc[-2] - 1)
    flags = [(row["missing"], row["delisted"]) for row in (before, final, after)]
    assert flags == [(False, False), (False, True), (True, True)]
    assert pd.isna(after["close_to_close"])


def test_a_name_is_active_only_while_a_member(tmp_path):
    spells = pd.DataFrame({"ticker": TICKERS, "start": "2020-01-01", "end": "2030-01-01"})
    spells.loc[0, "end"] = f"{DAYS[284]:%F}"
    spells.to_csv(tmp_path / "members.csv", index=False)
    by_date = active(build(tmp_path, membership=tmp_path / "members.csv"))
    assert "ACME" in by_date[START]
    assert by_date[DAYS[286].date()] == set(TICKERS[1:7])


def test_dates_with_fewer_names_than_asked_are_scored_and_reported(tmp_path):
    job = build(tmp_path, bars().query("ticker != 'ACME' or date != @DAYS[285]"), eligible=6)
    assert active(job)[DAYS[286].date()] == set(TICKERS[1:6])
    assert any("On 1 of 12 formation dates fewer than 6" in c for c in job.facts()["cautions"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eligible": 120, "active": 100}, "Set eligible = 10, active = 10 and legs = 1"),
        ({"end": date(2025, 1, 6)}, f"held in full forms on {DAYS[-5]:%F}"),
        ({"start": date(2024, 2, 3), "end": date(2024, 2, 4)}, "no session from start"),
        ({"eligible_as_of": date(2020, 1, 1)}, "Set a later eligible_as_of"),
        ({"audit": {}}, "need 73 formation dates, and the study has 12. Set dates = 12 and clu"),
    ],
)
def test_a_study_that_the_prices_cannot_hold_says_what_to_set(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, **settings)


def test_prices_without_an_open_are_refused(tmp_path):
    with pytest.raises(InputError, match="at the open needs open"):
        build(tmp_path, bars().drop(columns="open"))


def test_returns_reach_from_the_past_through_the_last_exit(tmp_path):
    stored = snapshot(build(tmp_path), "returns")
    assert (stored["date"].min(), stored["date"].max()) == (DAYS[0].date(), DAYS[295].date())
    assert set(stored["ticker"]) == set(TICKERS[:8])


def held(formed, days=5):
    return {day + age for day in formed for age in range(days)}


def test_the_papers_48_audit_dates_give_68_return_dates():
    chosen = audit_dates(range(241), Audit(), held=5)
    assert len(chosen) == 48
    assert len(held(chosen)) - 4 == 68


@given(st.integers(1, 6), st.integers(0, 30), st.integers(1, 6), st.integers(0, 100))
def test_audit_clusters_fit_the_study_and_each_starts_from_flat(clusters, more, days, spare):
    audit = Audit(dates=clusters + more, clusters=clusters)
    span = range(audit.dates + (clusters - 1) * days + spare)
    chosen = audit_dates(span, audit, days)
    assert len(set(chosen)) == audit.dates
    assert sum(day - 1 not in held(chosen, days) for day in chosen) == clusters

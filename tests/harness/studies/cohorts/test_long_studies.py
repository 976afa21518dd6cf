"""Restatements, rivals' dates, a refreshed universe and renamed stocks."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effortlab_harness.errors import InputError
from effortlab_harness.market.known import as_of, own_features
from effortlab_harness.market.settings import MarketData
from effortlab_harness.studies.cohorts.features import FEATURES
from tests.harness.studies.cohorts.market import DAYS, NAMES, bars, build, snapshot, story
from tests.harness.studies.cohorts.test_no_look_ahead import requests, scrambled_prices

PERIODS = {
    "date": lambda q: {"date": q.end_time.strftime("%F")},
    "datadate": lambda q: {"datadate": q.end_time.strftime("%Y%m%d")},
    "quarter": lambda q: {"Fiscal Quarter": q.strftime("Q%q %Y")},
    "period": lambda q: {"period": q.astype(str)},
    "year and quarter": lambda q: {"fyearq": q.year, "fqtr": q.quarter},
}


@settings(max_examples=20)
@given(seed=st.integers(0, 10**6), spelling=st.sampled_from(list(PERIODS)))
def test_a_restatement_never_replaces_a_newer_periods_value(tmp_path_factory, seed, spelling):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "filings.csv"
    quarters = pd.period_range("2022Q2", periods=6, freq="Q")
    filings = pd.DataFrame({"quarter": rng.choice(quarters, 12), "day": rng.integers(0, 8, 12)})
    filings = filings.drop_duplicates().assign(eps=lambda rows: rng.normal(size=len(rows)).round(4))
    table = {"ticker": "KO", "known_at": DAYS[filings["day"]], "eps": filings["eps"].to_numpy()}
    periods = PERIODS[spelling](pd.PeriodIndex(filings["quarter"]))
    pd.DataFrame(table | periods).to_csv(path, index=False)

    rows = own_features(path, MarketData(prices=path), ["KO"]).query("name == 'eps'")
    mornings = (DAYS[1:9] + pd.Timedelta(hours=14)).tz_localize("UTC").as_unit("us")
    asked = pd.DataFrame({"ticker": "KO", "decided_at": mornings}).astype({"ticker": "str"})
    in_order = filings.sort_values(["quarter", "day"])
    expected = [[np.nan, *in_order["eps"][in_order["day"] < day]][-1] for day in range(1, 9)]
    assert list(as_of(rows, asked)["value"]) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("stamp", "rules", "held"),
    [
        ("2024-01-30", {}, ["01-31"]),
        ("2024-01-30", {"rivals_entry": "open"}, ["01-30"]),
        ("2024-01-30T08:00-05:00", {}, ["01-30"]),
        ("2024-01-30T16:05-05:00", {"rivals_entry": "open"}, ["01-31"]),
        ("2024-01-30", {"formation": "weekly"}, ["02-05"]),
        ("2024-01-25", {"score_days": 6}, ["01-29", "01-30", "01-31"]),
    ],
)
def test_a_rivals_score_is_traded_only_after_it_was_known(tmp_path, stamp, rules, held):
    (tmp_path / "mine.csv").write_text(f"date,ticker,score\n{stamp},ACME,1\n")
    job = build(tmp_path, rivals={"mine": "mine.csv"}, **rules)
    assert [f"{day:%m-%d}" for day in snapshot(job, "rival_scores")["formation_date"]] == held


SHORT = [name for name, feature in FEATURES.items() if feature.history > 30]
REFRESHED = {"universe_refresh": "monthly", "start": DAYS[200].date(), "omit_features": SHORT}
REFRESHED |= {"formation": "weekly", "jumps": "keep", "legs": 1}


def test_a_new_listing_enters_at_the_first_refresh_that_knows_enough_of_it(tmp_path):
    prices = bars().query("ticker != 'ACME' or date >= '2023-10-20'")
    members = snapshot(build(tmp_path, prices, **REFRESHED), "members")
    assert str(members.query("ticker == 'ACME'")["formation_date"].min()) == "2023-12-04"
    fixed = build(tmp_path, prices, **REFRESHED | {"universe_refresh": None})
    assert "ACME" not in set(snapshot(fixed, "members")["ticker"])


def test_a_refreshed_period_asks_what_a_study_that_began_then_would(tmp_path):
    prices = bars().query("ticker != 'ACME' or date >= '2023-10-20'")
    rules = REFRESHED | {"panel_size": 8, "end": "2023-12-31"}
    later = build(tmp_path, prices, **rules | {"universe_refresh": None, "start": "2023-12-01"})
    expected = requests(later, DAYS[-1])
    assert requests(build(tmp_path, prices, **rules), DAYS[-1])[-len(expected) :] == expected


@pytest.mark.slow
@settings(max_examples=4)
@given(day=st.sampled_from(list(DAYS[210:270])), seed=st.integers(1, 2**32))
def test_a_refresh_uses_only_what_was_known_then(tmp_path_factory, day, seed):
    folder = tmp_path_factory.mktemp("market")
    news = [story(ticker, "2023-10-09 08:00", "NEWCO is coming") for ticker in NAMES]
    rules = REFRESHED | {"conditions": ["numerical+masked"]}
    actual = build(folder, bars(), news, **rules)
    scrambled = build(folder, scrambled_prices(day, seed), news, **rules)
    assert requests(scrambled, day) == requests(actual, day) != []


def test_a_stock_that_is_halted_at_the_end_is_followed_to_its_next_price(tmp_path):
    prices = bars().query("ticker != 'ACME' or not '2024-02-07' <= date <= '2024-02-20'")
    job = build(tmp_path, prices, formation="weekly", end="2024-02-05")
    assert str(snapshot(job, "returns")["date"].max()) == "2024-02-21"


def renames(folder, *rows):
    (folder / "actions.csv").write_text("\n".join(["ticker,date,kind,new_ticker", *rows]))
    return {"corporate_actions": "actions.csv"}


@pytest.mark.parametrize(
    "history", ["split in two", "all under the new", "both", "downloaded apart", "twice renamed"]
)
def test_a_renamed_stock_carries_on_as_if_nothing_had_happened(tmp_path, history):
    def stories(ticker):
        return [story(ticker, "2024-02-07 08:00", "Sales rose")]

    rules = {"conditions": ["numerical+news"]}
    plain = bars().assign(adj_close=lambda rows: 0.9 * rows["close"])
    expected = build(tmp_path, plain, stories("ACME"), **rules)
    prices, rows = plain.copy(), ["ACME,2024-02-05,rename,ZETA"]
    own = prices["ticker"] == "ACME"
    later = own & (prices["date"] >= "2024-02-05")
    if history == "both":
        prices = pd.concat([prices[~later], prices[own].assign(ticker="ZETA")])
    elif history == "all under the new":
        prices.loc[own, "ticker"] = "ZETA"
    else:
        prices.loc[later, "ticker"] = "ZETA"
    if history == "downloaded apart":
        earlier = prices[own & ~later]
        prices.loc[earlier.index, "adj_close"] /= (earlier["adj_close"] / earlier["close"]).iloc[-1]
    if history == "twice renamed":
        prices.loc[own & ~later & (prices["date"] >= "2024-01-31"), "ticker"] = "MID"
        rows = ["MID,2024-02-05,rename,ZETA", "ACME,2024-01-31,rename,MID"]
    job = build(tmp_path, prices, stories("ZETA"), **rules, **renames(tmp_path, *rows))
    assert requests(job, DAYS[-1]) == requests(expected, DAYS[-1])
    ours, theirs = (snapshot(each, "returns")["close_to_close"] for each in (job, expected))
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy(), abs=1e-12, nan_ok=True)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("ACME,2024-02-05,rename,BRIX", "different closes"),
        ("ACME,2024-02-05,rename,", "new_ticker"),
    ],
)
def test_a_rename_that_cannot_be_followed_is_refused(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, **renames(tmp_path, row))

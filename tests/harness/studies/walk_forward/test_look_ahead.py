"""Nothing after a date's close may change its requests or its baseline forecasts."""

from dataclasses import fields

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from effortlab_analysis.walk_forward.baselines import fit_baselines, split_window
from effortlab_analysis.walk_forward.data import Settings, load_window
from effortlab_harness.store.schema import define
from effortlab_harness.studies.walk_forward.features import RICH
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy
from tests.harness.studies.walk_forward.studies import SMALL, bars, job_on

PRICES = bars()
HORIZON = 20
STUDY = WalkForwardStudy(prices="unused", **SMALL).model_dump()
SETTINGS = Settings(**{key.name: STUDY[key.name] for key in fields(Settings)})


def scramble(prices, after, seed):
    """Later bars get wild prices and volumes, and some vanish."""
    rng = np.random.default_rng(seed)
    later = prices[prices["date"] > after].copy()
    later[["open", "high", "low", "close", "adj_close"]] *= rng.lognormal(0, 0.3, (len(later), 1))
    later["volume"] = np.round(later["volume"] * rng.lognormal(0, 3, len(later)))
    return pd.concat([prices[prices["date"] <= after], later.sample(frac=0.9, random_state=seed)])


@pytest.fixture(scope="module")
def decided(tmp_path_factory):
    """The requests and baseline forecasts that these prices give, up to a date."""
    folder = tmp_path_factory.mktemp("look_ahead")
    con = duckdb.connect()
    define(con)

    def decide(prices, until):
        job = job_on(folder, prices, horizons=[HORIZON], universes=[8], jumps="keep")
        con.begin()
        tables = frozen(job)
        for name, rows in tables.items():
            con.execute("INSERT INTO log_parts (run, name, digest) VALUES ('r', ?, 'd')", [name])
            con.register("part", rows.assign(digest="d"))
            con.execute(f"INSERT INTO log_{name} BY NAME FROM part")
        window = load_window(con, "r", until.replace(day=1))
        con.rollback()
        returns = tables["walk_returns"].astype({"date": window["date"].dtype})
        wide = returns.pivot(index="date", columns="ticker", values="close_to_close")
        tested, arrays = split_window(window, wide, RICH, HORIZON)
        forecasts = tested.assign(**fit_baselines(*arrays, SETTINGS))
        requests = [
            (t.id, t.scope, t.prompt) for t in job.tasks() if t.labels["date"] <= str(until)
        ]
        return requests, forecasts[forecasts["date"] <= str(until)]

    yield decide
    con.close()


def frozen(job):
    parts = {}
    for snapshot in job.snapshots():
        parts.setdefault(snapshot.name, []).append(snapshot.rows.to_pandas())
    return {name: pd.concat(frames) for name, frames in parts.items()}


@settings(max_examples=3)
@given(
    day=st.sampled_from(list(pd.bdate_range("2023-01-02", "2023-02-27"))), seed=st.integers(0, 999)
)
@example(day=pd.Timestamp("2023-02-01"), seed=1)  # the first of a window, where labels would leak
def test_scrambling_the_future_changes_no_request_and_no_baseline_forecast(decided, day, seed):
    requests, forecasts = decided(PRICES, day.date())
    same_requests, same_forecasts = decided(scramble(PRICES, day, seed), day.date())
    assert requests[-1][0].startswith(str(day.date()))
    assert same_requests == requests
    assert forecasts["date"].max() == day
    pd.testing.assert_frame_equal(same_forecasts, forecasts, check_exact=True)


def test_scrambling_a_dates_own_bar_is_noticed(decided):
    day = pd.Timestamp("2023-02-01")
    requests, forecasts = decided(PRICES, day.date())
    other_requests, other = decided(scramble(PRICES, day - pd.Timedelta(days=1), 1), day.date())
    assert other_requests[-1] != requests[-1]
    assert list(other["ridge"]) != list(forecasts["ridge"])
    # The labels' moments stand: none of them reached the first day of the window.
    assert other["train_sd"].iloc[0] == forecasts["train_sd"].iloc[0]

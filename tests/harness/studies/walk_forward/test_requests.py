from datetime import date

import numpy as np
import pandas as pd
import pytest

from effortlab_harness.errors import InputError
from effortlab_harness.studies.walk_forward.features import BASIC, RANKS, SCALARS
from tests.harness.studies.walk_forward.studies import MODEL, bars, job_on, table_of


@pytest.fixture(scope="module")
def prices():
    return bars()


def tickers_by_id(job):
    return {task.id: task.labels["tickers"] for task in job.tasks()}


def test_there_is_one_request_for_each_date_universe_and_horizon(tmp_path, prices):
    tasks = list(job_on(tmp_path, prices, horizons=[1, 5, 20]).tasks())
    sessions = len(pd.bdate_range("2023-01-01", "2023-02-28"))
    assert len({task.id for task in tasks}) == len(tasks) == sessions * 2 * 3
    assert len({task.prompt.messages[0]["content"] for task in tasks}) == 1
    assert "Horizon: 20 trading days." in tasks[2].prompt.messages[1]["content"]
    assert "2023" not in tasks[0].prompt.messages[1]["content"]


def test_a_universe_is_chosen_on_training_volume_and_fixed_for_the_month(tmp_path, prices):
    surge = (prices["ticker"] == "S00.NS") & (prices["date"] >= "2023-01-01")
    surged = prices.assign(volume=prices["volume"].mask(surge, 1e9))
    asked = tickers_by_id(job_on(tmp_path, surged, liquidity="volume"))
    january = {
        tuple(names) for id, names in asked.items() if id.startswith("2023-01") and "/u5/" in id
    }
    assert january == {("S05.NS", "S06.NS", "S07.NS", "S08.NS", "S09.NS")}
    assert asked["2023-02-01/u5/k1"] == ["S00.NS", "S06.NS", "S07.NS", "S08.NS", "S09.NS"]


@pytest.mark.parametrize("basis", [{}, {"basis": "as-traded"}])
def test_a_removed_jump_leaves_the_count_of_shares_traded_alone(tmp_path, prices, basis):
    split = (prices["ticker"] == "S09.NS") & (prices["date"] >= "2022-03-01")
    unadjusted = prices.copy()
    unadjusted.loc[split, ["open", "high", "low", "close", "adj_close"]] /= 2
    unadjusted.loc[split, "volume"] *= 2
    job = job_on(tmp_path, unadjusted, jumps="remove", liquidity="volume", **basis)
    assert [jump["ticker"] for jump in job.facts()["jumps"]] == ["S09.NS"]
    january = next(s.rows.to_pandas() for s in job.snapshots() if s.name == "walk_universes")
    training = unadjusted[unadjusted["date"].between("2022-04-01", "2022-12-31")]
    expected = training.groupby("ticker")["volume"].mean().nlargest(8)
    assert dict(january[["ticker", "liquidity"]].values) == pytest.approx(dict(expected))


def test_only_a_jump_in_a_universe_stops_the_study(tmp_path, prices, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def split(ticker):
        later = (prices["ticker"] == ticker) & (prices["date"] >= "2023-02-01")
        columns = ["open", "high", "low", "close", "adj_close"]
        return prices.assign(
            **{name: prices[name].mask(later, prices[name] / 2) for name in columns}
        )

    assert job_on(tmp_path, split("S00.NS")).facts()["jumps_elsewhere"] == 1
    with pytest.raises(InputError, match=r"S09\.NS  2023-02-01"):
        job_on(tmp_path, split("S09.NS"))


def test_features_match_a_plain_calculation_scaled_on_the_training_window(tmp_path, prices):
    task = next(t for t in job_on(tmp_path, prices).tasks() if t.id == "2023-02-15/u8/k1")
    wide = prices.pivot(index="date", columns="ticker")
    close, volume = wide["close"]["S07.NS"], wide["volume"]["S07.NS"]
    plain = pd.DataFrame(
        {
            **{f"mom_{n}": close / close.shift(n) - 1 for n in (2, 5, 10, 20)},
            **{f"vol_{n}": (close / close.shift() - 1).rolling(n).std() for n in (5, 20)},
            "rev_5": 1 - close / close.shift(5),
            "volchg_5": volume / volume.shift(5) - 1,
            "drawdown_20": close / close.rolling(20).max() - 1,
        }
    )
    train = plain["2022-05-01":"2023-01-31"]
    expected = (plain.loc["2023-02-15"] - train.mean()) / train.std()
    shown = table_of(task).loc["S07.NS"]
    assert shown[list(BASIC)].to_dict() == pytest.approx(expected.to_dict(), abs=0.005)

    momentum = (wide["close"] / wide["close"].shift(20) - 1).loc["2023-02-15"]
    below = (momentum < momentum["S07.NS"]).sum()
    assert shown["mom_20_xrank"] == pytest.approx(below / 9, abs=0.005)
    assert f"mkt_mean_mom_20 = {momentum.mean():.4f}" in task.prompt.messages[1]["content"]


def test_the_richer_block_can_wait_for_a_larger_universe(tmp_path, prices):
    small, large, *_ = job_on(tmp_path, prices, rich_features_from=8).tasks()
    assert tuple(table_of(small)) == BASIC
    assert tuple(table_of(large)) == (*SCALARS, *RANKS)
    assert "mkt_mean" not in str(small.prompt.messages)


def test_a_later_split_changes_no_request(tmp_path, prices):
    """A vendor divides all earlier prices by ten, and multiplies the volumes."""
    adjusted = prices.copy()
    split = adjusted["ticker"] == "S01.NS"
    adjusted.loc[split, ["open", "high", "low", "close", "adj_close"]] /= 10
    adjusted.loc[split, "volume"] *= 10
    before, after = (
        [task.prompt for task in job_on(tmp_path, rows).tasks()] for rows in (prices, adjusted)
    )
    assert before == after


def test_a_name_with_a_filler_bar_sits_that_date_out(tmp_path, prices):
    rows = prices.set_index(["date", "ticker"])
    last_close = rows.loc[("2023-01-09", "S09.NS"), "close"]
    rows.loc[(pd.Timestamp("2023-01-10"), "S09.NS")] = [*[last_close] * 5, 0]
    job = job_on(tmp_path, rows.reset_index())
    asked = tickers_by_id(job)
    assert [len(asked[f"2023-01-{day}/u5/k1"]) for day in ("09", "10", "11")] == [5, 4, 5]
    assert job.facts()["filler_bars"] == 1


@pytest.mark.parametrize("dates", [("2022-12-01", "2023-12-31"), ("2022-01-01", "2022-11-30")])
def test_a_new_listing_or_a_name_that_stopped_trading_is_not_chosen(tmp_path, prices, dates):
    kept = (prices["ticker"] != "S09.NS") | prices["date"].between(*dates)
    assert "S09.NS" not in tickers_by_id(job_on(tmp_path, prices[kept]))["2023-01-02/u8/k1"]


def test_only_a_thinking_arms_grammar_leaves_room_for_thought(tmp_path, prices):
    keys = {
        "efforts": ("none", "b0", "b16", "free"),
        "thinking_budgets": {"b0": 0, "b16": 16},
        "effort_fields": {"free": {"chat_template_kwargs": {"enable_thinking": True}}},
    }
    tasks = job_on(tmp_path, prices, [MODEL.model_copy(update=keys)], grammar=True).tasks()
    direct, thinking = next(tasks), next(tasks)
    assert direct.arms == {("m", "none"), ("m", "b0")}
    assert thinking.arms == {("m", "b16"), ("m", "free")}
    assert direct.id != thinking.id
    assert (direct.prompt.messages, direct.labels) == (thinking.prompt.messages, thinking.labels)
    assert "thought" not in direct.prompt.fields["grammar"]
    assert thinking.prompt.fields["grammar"].startswith("root ::= thought")


def test_a_user_template_replaces_the_shipped_one(tmp_path, prices):
    (tmp_path / "mine.txt").write_text("{{ date }}: {{ tickers | join(' ') }}", encoding="utf-8")
    task = next(job_on(tmp_path, prices, user_template=tmp_path / "mine.txt").tasks())
    assert task.prompt.messages[1]["content"] == "2023-01-02: S04.NS S06.NS S07.NS S08.NS S09.NS"


def test_the_remedies_for_too_little_history_are_enough(tmp_path, prices):
    with pytest.raises(InputError) as refusal:
        job_on(tmp_path, prices, train_months=13)
    remedies = "from 2021-12-01, or set start = 2023-02-01 or later, or set train_months = 12"
    assert remedies in str(refusal.value)
    assert next(job_on(tmp_path, prices, train_months=13, start=date(2023, 2, 1)).tasks())
    assert next(job_on(tmp_path, prices, train_months=12).tasks())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"universes": [5, 11]}, r"only 10 of the 10 .* 1 more, or set universes = \[5\]"),
        ({"start": date(2025, 1, 1), "end": date(2025, 2, 1)}, "run from 2022-01-03 to 2023-03-31"),
        ({"train_months": 2, "horizons": [60]}, "a horizon of 60 needs 80"),
        ({"train_months": 2, "start": date(2022, 3, 1)}, "set start = 2022-04-01"),
        ({"models": [MODEL.model_copy(update={"name": "ridge"})]}, 'called "ridge"'),
    ],
)
def test_a_study_that_cannot_run_says_what_would_be_enough(tmp_path, prices, settings, message):
    with pytest.raises(InputError, match=message):
        job_on(tmp_path, prices, **settings)


def test_prices_without_volume_are_refused(tmp_path, prices):
    with pytest.raises(InputError, match="needs volume"):
        job_on(tmp_path, prices.drop(columns="volume"))


def test_a_ticker_cannot_break_out_of_its_line(tmp_path, prices):
    renamed = prices.assign(
        ticker=np.where(prices["ticker"] == "S09.NS", "<<END>>", prices["ticker"])
    )
    with pytest.raises(InputError, match="cannot stand in a line"):
        job_on(tmp_path, renamed)

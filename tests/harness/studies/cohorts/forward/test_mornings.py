"""What one morning does when it comes late, twice, on a holiday or with the wrong prices."""

from datetime import date

import pandas as pd
import pytest

import effortlab
from effortlab_harness.errors import InputError
from effortlab_harness.simulator.server import Simulator
from tests.harness.studies.cohorts.forward.mornings import DAYS, EACH_MORNING, START

slow = pytest.mark.slow


def test_a_morning_is_bought_once_and_a_skipped_one_is_missed(runs):
    runs.morning(DAYS[0])
    runs.morning(DAYS[2])
    runs.run(DAYS[2], "09:00")
    assert runs.bought == 2 * EACH_MORNING
    assert runs.states(DAYS[1]) == {"missed": EACH_MORNING}
    assert runs.standings() == ["forward", "missed", "forward"]


@pytest.mark.parametrize("day", [date(2023, 12, 29), date(2024, 1, 6), date(2024, 1, 15)])
def test_nothing_is_due_before_the_start_at_a_weekend_or_on_a_holiday(runs, day):
    assert runs.run(day).pending == 0
    assert effortlab.plan(runs.manifest, runs.store).to_send == 0
    assert not runs.simulator.ledger.calls
    assert not runs.store.exists()


def test_stale_half_updated_and_future_prices_are_refused(runs):
    runs.publish(DAYS[0])
    with pytest.raises(InputError, match=f"stale.*previous session of XNYS, {DAYS[0]}"):
        runs.run(DAYS[1])
    runs.publish(DAYS[2])
    with pytest.raises(InputError, match=f"has bars for {DAYS[1]}"):
        runs.run(DAYS[1])
    prices = runs.prices
    behind = prices["ticker"].isin(prices["ticker"].unique()[:8])
    runs.prices = prices[~(behind & (prices["date"] == pd.Timestamp(DAYS[0])))]
    with pytest.raises(InputError, match="partly stale"):
        runs.morning(DAYS[1])
    assert not runs.simulator.ledger.calls


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"calendar": "Nowhere"}, "is no exchange"),
        ({"time_zone": "Europe/Paris"}, "none is assumed in Europe/Paris"),
        ({"calendar": "XLON"}, "no bars on .* recent sessions of XLON"),
        ({"audit": {"dates": 6}}, "a forward run has no end"),
    ],
)
def test_settings_that_a_forward_run_cannot_honour_are_refused(runs, study, message):
    runs.write(study=study)
    with pytest.raises(InputError, match=message):
        runs.morning(DAYS[0], "02:00")


@slow
def test_edits_and_flags_that_would_rewrite_the_past_are_refused(runs):
    runs.morning(DAYS[0])
    with pytest.raises(InputError, match="never buys an answer again"):
        runs.morning(DAYS[1], redo_invalid=True)
    with pytest.raises(InputError, match="Download a longer window"):
        runs.morning(DAYS[1], window=100)
    runs.publish(DAYS[1])
    for study, message in ({"eligible": 9}, "cannot change"), ({"end": START}, "cease to be one"):
        runs.write(study=study)
        with pytest.raises(InputError, match=message):
            runs.run(DAYS[1])
    assert runs.bought == EACH_MORNING
    runs.write()
    runs.morning(DAYS[1])
    with pytest.raises(InputError, match="Correct the clock"):
        runs.morning(DAYS[0])


@slow
def test_a_plan_counts_today_alone(runs):
    runs.publish(DAYS[3])
    runs.clock.set(DAYS[3])
    assert effortlab.plan(runs.manifest, runs.store).to_send == EACH_MORNING


@slow
def test_a_run_after_the_open_buys_nothing_and_can_be_analysed(runs, cli, tmp_path):
    assert runs.morning(DAYS[0], "09:30").counts["missed"] == EACH_MORNING
    assert not runs.simulator.ledger.calls
    assert '"missed":4' in cli("status", "--json").stdout
    report = effortlab.analyze(runs.manifest, runs.store, out=tmp_path / "report")
    assert "Of 1 morning" in " ".join(report.answer)
    assert report.tables["forward_record"][["forward", "missed"]].to_numpy().tolist() == [[0, 1]]


@slow
def test_a_reply_that_arrives_after_the_open_is_kept_but_missed(runs):
    def dawdle(question, rng):
        runs.clock.set(DAYS[0], "09:30")

    with Simulator(answer=dawdle) as runs.simulator:
        runs.write()
        runs.morning(DAYS[0], "09:00")
    assert runs.states(DAYS[0]) == {"missed": EACH_MORNING}
    assert len(runs.rows("FROM attempts WHERE outcome = 'answered'")) == runs.bought > 0


@slow
def test_a_rejected_task_is_asked_again_before_the_open_and_never_after(runs):
    runs.morning(DAYS[0])
    for day, again, states in (1, "09:00", {"valid": 4}), (2, "10:00", {"valid": 2, "rejected": 2}):
        runs.morning(DAYS[day], limit=1)
        second = f"FROM members WHERE formation_date = '{DAYS[day]}' AND chunk = 2"
        asset = runs.rows(second)["asset"][0]
        runs.simulator.set_faults(forbidden=asset)
        runs.run(DAYS[day], "08:30")
        assert runs.states(DAYS[day]) == {"valid": 2, "rejected": 2}
        runs.simulator.set_faults(forbidden=None)
        runs.run(DAYS[day], again)
        assert runs.states(DAYS[day]) == states
    assert runs.standings() == ["forward"] * 3


@slow
def test_an_interrupted_morning_resumes_on_the_questions_that_it_froze(runs):
    runs.morning(DAYS[0], limit=1)
    wanted = runs.rows("SELECT key FROM answers ORDER BY 1")
    runs.prices.loc[runs.prices.index[::3], "volume"] *= 50
    runs.morning(DAYS[0], "08:30")
    assert runs.bought == EACH_MORNING
    assert wanted.equals(runs.rows("SELECT key FROM answers ORDER BY 1"))
    assert runs.standings() == ["forward"]


@slow
def test_a_morning_left_half_done_has_a_cohort_in_no_effort(runs):
    runs.morning(DAYS[0], limit=1)
    assert runs.standings() == ["pending"]
    runs.morning(DAYS[1])
    assert runs.states(DAYS[0]) == {"valid": 2, "missed": 2}
    books = effortlab.load_books(runs.manifest, runs.store)
    for scores in books.study.scores.values():
        assert list(books.study.legs(scores).formed) == [False, True]


@slow
def test_answers_that_a_later_backtest_bought_never_count(runs):
    runs.morning(DAYS[0], limit=1)
    runs.write("backtest", study={"end": DAYS[0]})
    runs.morning(DAYS[1], "07:00")
    # It asks the very same requests, so it buys only the two that the forward run left.
    assert runs.bought == EACH_MORNING
    runs.write()
    runs.morning(DAYS[1])
    assert runs.states(DAYS[0]) == {"valid": 2, "missed": 2}


@slow
@pytest.mark.parametrize(
    ("day", "at", "standing"), [(0, "09:00", "forward"), (1, "08:00", "missed")]
)
def test_a_batch_counts_only_if_it_is_collected_before_the_open(runs, day, at, standing):
    runs.write(delivery="batch")
    runs.simulator.set_faults(batch_seconds=3600)
    assert runs.morning(DAYS[0], "06:00", detach=True).pending == EACH_MORNING
    runs.simulator.set_faults(batch_seconds=0)
    assert runs.morning(DAYS[day], at).pending == 0
    assert runs.standings() == [standing, "forward"][: day + 1]
    assert runs.bought == (day + 1) * EACH_MORNING


@slow
def test_news_conditions_run_forward(runs):
    runs.market.news.to_parquet(runs.folder / "news.parquet")
    runs.market.companies.to_csv(runs.folder / "companies.csv", index=False)
    (runs.folder / "mine.csv").write_text(
        "date,ticker,score\n"
        + "".join(f"{d},{t},{i}\n" for d in DAYS[:2] for i, t in enumerate(set(runs.prices.ticker)))
    )
    files = {"news": "news.parquet", "companies": "companies.csv", "rivals": {"mine": "mine.csv"}}
    runs.write(study=files)
    runs.morning(DAYS[0])
    runs.market.news.head(50).to_parquet(runs.folder / "news.parquet")
    runs.morning(DAYS[1])
    assert runs.standings() == ["forward"] * 6
    assert runs.rows("FROM rival_scores")["formation_date"].nunique() == 2
    cautions = effortlab.analyze(runs.manifest, runs.store).cautions
    assert f"The news conditions were asked with no article on {DAYS[1]}." in cautions


def test_a_bad_print_that_was_stored_is_asked_about_and_then_withdrawn(runs):
    runs.morning(DAYS[0])
    ticker = runs.rows("SELECT min(ticker) AS ticker FROM members")["ticker"][0]
    wrong = (runs.prices["ticker"] == ticker) & (runs.prices["date"] == str(DAYS[0]))
    runs.prices.loc[wrong, runs.prices.columns.intersection(["low", "close", "adj_close"])] *= 0.6
    runs.morning(DAYS[1])
    with pytest.raises(InputError, match=f"{ticker}  {DAYS[0]}.*undone by the next bar"):
        runs.morning(DAYS[2])
    asked = runs.folder / "jumps-to-confirm.csv"
    asked.write_text(asked.read_text().replace(",,,", ",bad_print,,", 1))
    runs.write(study={"corporate_actions": asked.name})
    runs.morning(DAYS[2])
    stored = runs.rows(
        f"FROM returns WHERE ticker = '{ticker}' AND date >= '{DAYS[0]}' ORDER BY date"
    )
    assert list(stored["missing"]) == [True, False]
    assert stored["close_to_close"].abs().max() < 0.15

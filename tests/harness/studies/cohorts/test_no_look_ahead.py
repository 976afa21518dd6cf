import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.studies.cohorts.market import DAYS, NAMES, bars, build, story

PRICES = ["open", "high", "low", "close", "adj_close"]


def stories(seed):
    rng = np.random.default_rng(seed)
    minutes = rng.integers(0, 20 * 24 * 60, 300)
    tickers = rng.choice(list(NAMES), len(minutes))
    return pd.DataFrame(
        story(
            ticker, DAYS[279] + pd.Timedelta(minutes=minute), f"{NAMES[ticker]} or NEWCO {i % 90}"
        )
        for i, (ticker, minute) in enumerate(zip(tickers, minutes, strict=True))
    )


def scrambled_prices(since, seed):
    """Other bars from `since` on, with splits, gaps, a delisting and a busy new listing."""
    rng = np.random.default_rng(seed)
    future = bars(seed).query("date >= @since").copy()
    future[PRICES] = future[PRICES].mul(rng.choice([0.1, 0.5, 1, 1, 3], len(future)), axis=0)
    future["volume"] = rng.permutation(future["volume"])
    # One name keeps trading throughout, so that the calendar stays as it was.
    future = future[(rng.random(len(future)) > 0.15) | (future["ticker"] == "JUNO")]
    future["delisting_code"] = np.where(future["ticker"] == "BRIX", 552, np.nan)
    newcomer = future.query("ticker == 'JUNO'").assign(ticker="NEWCO", volume=1e12)
    return pd.concat([bars().query("date < @since"), future, newcomer])


def requests(job, until):
    return [
        (task.id, task.scope, task.generation, task.prompt)
        for task in job.tasks()
        if task.labels["formation_date"] <= f"{until:%F}"
    ]


@settings(max_examples=8)
@given(day=st.sampled_from(list(DAYS[280:291])), seed=st.integers(1, 2**32), traded=st.booleans())
def test_scrambling_the_future_changes_no_request(tmp_path_factory, day, seed, traded):
    folder = tmp_path_factory.mktemp("market")
    study = {"jumps": "keep", "legs": 1, "basis": "as-traded" if traded else None}
    decision = (day + pd.Timedelta(hours=9)).tz_localize("America/New_York")
    on_the_dot = pd.DataFrame([story("ACME", decision.tz_localize(None), "Too late")])
    known, unknown = stories(0).query("published_at < @decision"), stories(seed)
    news = pd.concat([known, unknown.query("published_at >= @decision"), on_the_dot])

    actual = build(folder, bars(), stories(0), **study)
    scrambled = build(
        folder, scrambled_prices(day, seed), news.sample(frac=1, random_state=0), **study
    )

    assert len(requests(actual, day)) >= 6
    assert requests(scrambled, day) == requests(actual, day)
    assert requests(scrambled, DAYS[291]) != requests(actual, DAYS[291])


def own_rows(seed):
    """Values and filings, half of them stamped with a time and half with a day alone."""
    rng = np.random.default_rng(seed)
    rows = stories(seed).rename(columns={"published_at": "at"})
    local = rows["at"].dt.tz_convert("America/New_York")
    dated = rng.random(len(rows)) < 0.5
    return rows.assign(
        known_at=np.where(dated, local.dt.strftime("%F"), local.dt.strftime("%FT%T%z")),
        at=rows["at"].mask(dated, local.dt.normalize() + pd.Timedelta(hours=23, minutes=59)),
        text=rows["title"] + f" in {seed}",
        yield_=rng.normal(size=len(rows)),
        growth=np.where(local > DAYS[285].tz_localize("UTC"), rng.normal(size=len(rows)), np.nan),
    ).drop_duplicates(["ticker", "known_at"])


@settings(max_examples=5)
@given(day=st.sampled_from(list(DAYS[280:290])), seed=st.integers(1, 2**32), weekly=st.booleans())
def test_nor_does_it_change_own_features_or_documents(tmp_path_factory, day, seed, weekly):
    folder = tmp_path_factory.mktemp("market")
    decision = (day + pd.Timedelta(hours=9)).tz_localize("America/New_York")
    study = {
        "jumps": "keep",
        "legs": 1,
        "formation": "weekly" if weekly else "daily",
        "news_sessions": 3,
        "features": folder / "features.csv",
        "documents": folder / "documents.csv",
        "conditions": ["features", "documents", "documents+masked", "numerical+news+documents"],
    }

    def job(rows, news):
        rows[["ticker", "known_at", "yield_", "growth"]].to_csv(study["features"], index=False)
        rows[["ticker", "known_at", "text"]].to_csv(study["documents"], index=False)
        return build(folder, bars(), news, **study)

    def spliced(past, future, column):
        parts = [past[past[column] < decision], future[future[column] >= decision]]
        return pd.concat(parts).sample(frac=1, random_state=0)

    on_the_dot = pd.DataFrame({"ticker": list(NAMES), "known_at": decision.isoformat()})
    late = on_the_dot.assign(at=decision, text="Too late", yield_=99.0, growth=99.0)
    future = pd.concat([late, own_rows(seed)]).drop_duplicates(["ticker", "at"])
    actual = job(own_rows(0), stories(0))
    scrambled = job(
        spliced(own_rows(0), future, "at"), spliced(stories(0), stories(seed), "published_at")
    )
    assert len(requests(actual, day)) >= 8
    assert requests(scrambled, day) == requests(actual, day)
    changed = {
        ours[0].split("/")[1]
        for ours, theirs in zip(*(requests(j, DAYS[-1]) for j in (actual, scrambled)), strict=True)
        if ours != theirs
    }
    assert changed == set(study["conditions"])


def test_a_later_split_that_rescales_the_whole_history_changes_no_request(tmp_path):
    before = requests(build(tmp_path), DAYS[-1])
    prices = bars()
    split = prices["ticker"] == "CORL"
    prices.loc[split, PRICES] /= 10
    prices.loc[split, "volume"] *= 10
    prices.loc[split, "adj_close"] *= 0.987
    assert requests(build(tmp_path, prices), DAYS[-1]) == before

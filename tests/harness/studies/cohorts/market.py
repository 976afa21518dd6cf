"""A small generated market, and studies on it."""

import re

import numpy as np
import pandas as pd

from effortlab_harness.studies.cohorts.job import CohortJob
from effortlab_harness.studies.cohorts.settings import CohortStudy

DAYS = pd.bdate_range("2023-01-02", periods=300)
START, END = DAYS[280].date(), DAYS[291].date()
NAMES = dict(
    zip(
        ["ACME", "BRIX", "CORL", "DYNX", "ELMW", "FARO", "GLYF", "HEXA", "IONQ", "JUNO"],
        ["Acmetrix", "Brixwell", "Corlith", "Dynaxo", "Elmwick", "Farolux", "Glyfon", "Hexaro",
         "Ionova", "Junotek"],
        strict=True,
    )
)  # fmt: skip
SMALL = {"start": START, "end": END, "eligible": 8, "active": 6, "chunk_size": 3, "legs": 2}


def bars(seed=0):
    """Liquidity falls in the order of `NAMES`."""
    rng = np.random.default_rng(seed)
    frames = []
    for rank, ticker in enumerate(NAMES):
        close = 50 * np.exp(np.cumsum(rng.normal(0, 0.01, len(DAYS))))
        opened = close * np.exp(rng.normal(0, 0.005, len(DAYS)))
        columns = {
            "date": DAYS,
            "ticker": ticker,
            "open": opened,
            "high": np.maximum(opened, close) * rng.uniform(1, 1.01, len(DAYS)),
            "low": np.minimum(opened, close) * rng.uniform(0.99, 1, len(DAYS)),
            "close": close,
            "adj_close": close * np.linspace(0.97, 1, len(DAYS)),
            "volume": (1e9 / 2**rank / close * rng.uniform(0.7, 1.3, len(DAYS))).round(),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def story(ticker, at, title, text="", publisher="The Ledger"):
    """`at` is New York's clock."""
    published = pd.Timestamp(at, tz="America/New_York").tz_convert("UTC")
    return {
        "ticker": ticker,
        "published_at": published,
        "publisher": publisher,
        "title": title,
        "text": text,
    }


def write_study(folder, prices=None, news=None, **settings):
    (bars() if prices is None else prices).to_parquet(folder / "prices.parquet")
    files = {"prices": folder / "prices.parquet"}
    if news is not None:
        pd.DataFrame(news).to_parquet(folder / "news.parquet")
        companies = {"ticker": list(NAMES), "name": [f"{name} Inc." for name in NAMES.values()]}
        pd.DataFrame(companies).assign(sector="Tools").to_csv(folder / "companies.csv", index=False)
        files |= {"news": folder / "news.parquet", "companies": folder / "companies.csv"}
    return CohortStudy.model_validate(SMALL | files | settings, context={"folder": folder})


def build(folder, prices=None, news=None, **settings):
    return CohortJob(write_study(folder, prices, news, **settings), [])


def question(task):
    return task.prompt.messages[-1]["content"]


def assets_of(task):
    return re.findall(r"A\d{10}", question(task))


def snapshot(job, name):
    return pd.concat([part.rows.to_pandas() for part in job.snapshots() if part.name == name])

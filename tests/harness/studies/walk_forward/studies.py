"""Small generated markets, and walk-forward studies on them."""

from datetime import date

import numpy as np
import pandas as pd

from effortlab.project import Project
from effortlab_analysis.walk_forward.study import report
from effortlab_harness.manifest.model import Model
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.walk_forward.job import WalkForwardJob
from effortlab_harness.studies.walk_forward.settings import WalkForwardStudy
from tests.simulated import model, write_manifest

SMALL = {
    "design": "walk-forward",
    "start": date(2023, 1, 1),
    "end": date(2023, 2, 28),
    "universes": [5, 8],
    "train_months": 9,
    "forest_trees": 3,
    "resamples": 300,
}
MODEL = Model(name="m", provider="compatible", model="m", base_url="http://127.0.0.1:9/v1")


def bars(names=10, end="2023-03-31", reversal=0.0, seed=0):
    """Daily bars from 2022 on. Each day undoes `reversal` of the last five days' mean return."""
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2022-01-03", end)
    shape = len(dates), names
    returns = 0.012 * rng.standard_normal(shape) + 0.006 * rng.standard_normal((len(dates), 1))
    for day in range(5, len(dates)):
        returns[day] -= reversal * returns[day - 5 : day].mean(axis=0)
    close = 100 * np.cumprod(1 + returns, axis=0)
    opened = close / (1 + 0.5 * returns + 0.003 * rng.standard_normal(shape))
    columns = {
        "open": opened,
        "high": np.maximum(opened, close),
        "low": np.minimum(opened, close),
        "close": close,
        "adj_close": close,
        "volume": np.round(1e6 * np.arange(1, names + 1) * rng.lognormal(0, 0.3, shape)),
    }
    tickers = [f"S{number:02}.NS" for number in range(names)]
    index = pd.MultiIndex.from_product([dates, tickers], names=["date", "ticker"])
    return pd.DataFrame({name: v.ravel() for name, v in columns.items()}, index).reset_index()


def job_on(folder, prices, models=(MODEL,), **settings):
    prices.to_parquet(folder / "prices.parquet")
    study = WalkForwardStudy(prices=folder / "prices.parquet", **SMALL | settings)
    return WalkForwardJob(study, models)


def table_of(task):
    """The features in a request, by ticker."""
    lines = task.prompt.messages[1]["content"].splitlines()
    header, *rows = (line.split("\t") for line in lines if "\t" in line)
    return pd.DataFrame(rows, columns=header).set_index("ticker").astype(float)


def run_study(folder, prices, efforts=("none", "low"), answer=None, model_keys=(), **settings):
    """Buy the answers from a simulator, and return the store."""
    prices.to_parquet(folder / "prices.parquet")
    study = SMALL | {"prices": "prices.parquet"} | settings
    with Simulator(answer=answer) as simulator:
        models = [model(simulator, name="m", efforts=efforts, **dict(model_keys))]
        outcome = Project(write_manifest(folder, models, study=study), folder / "s.duckdb").run()
    assert not outcome.pending
    return folder / "s.duckdb"


def report_of(store):
    with connect(store) as con:
        return report(con, "test", progress=lambda step: None)

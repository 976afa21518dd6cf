"""The user's own numbers, as they were known on each formation date.

Every table here has the columns of the view `own_values`: kind, name, date, ticker and value.
"""

import hashlib
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import pandas as pd

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.market.factors import read_factors
from effortlab_harness.market.facts import some
from effortlab_harness.market.known import as_of, own_features, stock_values
from effortlab_harness.market.panel import Panel, load_panel
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import find_files
from effortlab_harness.studies.cohorts.news import decision_times
from effortlab_harness.studies.cohorts.requirements import require_fresh
from effortlab_harness.studies.cohorts.rules import PORTFOLIO_FILES, PortfolioRules

COLUMNS = ["kind", "name", "date", "ticker", "value"]

_COSTS = {"cost_bps": "costbps cost", "borrow_bps": "borrowbps borrow"}
_SIZES = {"market_value": "marketvalue marketcap mktcap mcap marketcapitalization"}


def feature_values(study: PortfolioRules, members: pd.DataFrame) -> pd.DataFrame:
    """Read the user's features for each date and ticker in `members`. Unknown values are NaN."""
    assert study.features
    rows = own_features(study.features, study, set(members["ticker"]), study.feature_columns)
    values = as_of(rows, _asked(study, members), study.feature_days)
    if values["value"].isna().all():
        raise InputError(
            f"{study.features}: no value is known on any formation date from "
            f"{members['date'].min()} to {members['date'].max()}. Check known_at and feature_days."
        )
    return values.assign(kind="feature")[COLUMNS]


def portfolio_values(study: PortfolioRules, members: pd.DataFrame) -> pd.DataFrame:
    """Read costs, market values, the benchmark and factors, which no model sees."""
    parts = [part[COLUMNS] for part in _portfolio_parts(study, members)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)


def portfolio_cautions(study: PortfolioRules) -> dict[str, str]:
    """Say what a reader must know of the portfolio's files: each sentence, with its kind."""
    if not study.benchmark:
        return {}
    index = _benchmark_prices(study.benchmark, study)
    # Many vendors give a price index an adjusted close that only repeats its close.
    reinvested = (index.adj_close / index.close).iloc[:, 0]
    if reinvested.max() > 1.0005 * reinvested.min():
        return {}
    return {
        "The benchmark shows no dividends. Unless it is a total-return index, every return beyond "
        "it is overstated by what it would have paid: 0.8 bps a day for a yield of 2%. The "
        "differences between arms are not affected.": "benchmark_without_dividends"
    }


def portfolio_files(study: PortfolioRules) -> dict[str, list[Input]]:
    return {key: find_files(path) for key in PORTFOLIO_FILES if (path := getattr(study, key))}


def portfolio_hashes(study: PortfolioRules) -> dict[str, str]:
    """Hash the files of costs and the like, which are part of the protocol as its rules are."""

    def content(file: Input) -> bytes:
        return file.read_bytes() if isinstance(file, Path) else file.sha256.encode()

    return {
        f"{key} file": hashlib.sha256(b"".join(map(content, files))).hexdigest()
        for key, files in portfolio_files(study).items()
    }


def _portfolio_parts(study: PortfolioRules, members: pd.DataFrame) -> Iterator[pd.DataFrame]:
    tickers, first, last = set(members["ticker"]), members["date"].min(), members["date"].max()
    if study.costs:
        rows = stock_values(study.costs, study, tickers, _COSTS, dated=False)
        yield as_of(rows, _asked(study, members)).dropna().assign(kind="stock")
    if study.market_values:
        rows = stock_values(study.market_values, study, tickers, _SIZES, dated=True)
        sizes = as_of(rows, _asked(study, members))
        if len(lacking := sizes[~(sizes["value"] > 0)]):
            raise InputError(
                f"{study.market_values}: has no market value from before {lacking['date'].iloc[0]} "
                f"for {some(list(lacking['ticker'].unique()))}. Add them, or use other weights."
            )
        if study.weights == "value":
            require_fresh(rows, _asked(study, members), study)
        yield sizes.assign(kind="stock")
    if study.benchmark:
        yield _benchmark(study.benchmark, study, first, last)
    if study.factors:
        factors = read_factors(study.factors, study)
        kind = "monthly_factor" if factors.attrs["monthly"] else "factor"
        if not len(used := _from(factors, first.replace(day=1), last, study).dropna()):
            raise InputError(
                f"{study.factors} runs from {factors.index[0]:%Y-%m-%d} to "
                f"{factors.index[-1]:%Y-%m-%d}, and the study from {first} to {last}. Download a "
                "newer file."
            )
        yield _long(used, kind)


def _asked(study: PortfolioRules, members: pd.DataFrame) -> pd.DataFrame:
    codes, days = members["date"].factorize()
    return members.astype({"ticker": "str"}).assign(
        decided_at=decision_times(list(days), study)[codes]
    )


def _benchmark_prices(path: Input, study: PortfolioRules) -> Panel:
    reading = study.model_dump(
        include={"time_zone", "date_order", "decimal", "encoding"}, exclude_unset=True
    )
    return load_panel(MarketData(prices=path, **reading))


def _benchmark(path: Input, study: PortfolioRules, first: date, last: date) -> pd.DataFrame:
    panel = _benchmark_prices(path, study)
    panel.require("open", purpose="entering the benchmark at the open, as each cohort does,")
    if len(panel.tickers) > 1:
        raise InputError(f"{path}: holds {len(panel.tickers)} tickers. Keep the benchmark's alone.")
    if panel.dates[0].date() > first or panel.dates[-1].date() < last:
        raise InputError(
            f"{path} runs from {panel.dates[0]:%Y-%m-%d} to {panel.dates[-1]:%Y-%m-%d}, and the "
            f"study from {first} to {last}. Add the missing dates."
        )
    returns = {
        name: getattr(panel, name).iloc[:, 0] for name in ("open_to_close", "close_to_close")
    }
    return _long(_from(pd.DataFrame(returns), first, last, study), "benchmark")


def _from(series: pd.DataFrame, first: date, last: date, study: PortfolioRules) -> pd.DataFrame:
    """The rows from `first` until the cohort of `last` has surely closed."""
    end = pd.Timestamp(last) + pd.Timedelta(days=2 * study.holding_days + 10)
    return series[(series.index >= pd.Timestamp(first)) & (series.index <= end)]


def _long(series: pd.DataFrame, kind: str) -> pd.DataFrame:
    wide = series.set_axis(pd.Index(pd.DatetimeIndex(series.index).date, name="date")).reset_index()
    return wide.melt("date", var_name="name").assign(kind=kind, ticker=None)

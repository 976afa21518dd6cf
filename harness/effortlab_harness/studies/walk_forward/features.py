"""The paper's features (Sodha 2025, section 2). A date's row uses that close and earlier ones."""

from collections.abc import Iterator, Sequence

import pandas as pd

from effortlab_harness.market.panel import Panel
from effortlab_harness.studies.walk_forward.indicators import macd, rsi

BASIC = (
    *("mom_2", "mom_5", "mom_10", "mom_20", "vol_5", "vol_20"),
    *("rev_5", "volchg_5", "drawdown_20"),
)
MACD = ("macd", "macd_signal", "macd_hist")
SCALARS = (*BASIC, "rsi_14", *MACD)
RANKS = tuple(f"{name}_xrank" for name in SCALARS)
MARKET = ("mkt_mean_mom_5", "mkt_mean_mom_20", "mkt_mean_vol_20")
RICH = (*SCALARS, *RANKS, *MARKET)

FLAT_SD = 1e-12


def unscaled_features(panel: Panel, tickers: Sequence[str]) -> pd.DataFrame:
    """Compute a row for each (date, ticker) with a close and every feature.

    Ranks and market context span the whole panel, so a name's row is the same in every universe.
    """
    # Compounded from 1, because the level of an adjusted price tells of later splits.
    level = (1 + panel.close_to_close.fillna(0)).cumprod().where(panel.close.notna().cummax())
    in_market = panel.close.notna() & panel.membership
    wanted = list(tickers)
    columns = {}
    for name, values in _scalars(level, panel.volume):
        columns[name] = values[wanted].where(panel.close[wanted].notna())
        # MACD is in price units, which differ between names.
        comparable = values / level if name in MACD else values
        # A name that leaves the index stays in its universe until the month ends.
        columns[f"{name}_xrank"] = _ranks(comparable.where(in_market))[wanted].fillna(0.5)
        if f"mkt_mean_{name}" in MARKET:
            mean = values.where(in_market).mean(axis=1)
            columns[f"mkt_mean_{name}"] = pd.DataFrame(dict.fromkeys(wanted, mean))
    index = pd.MultiIndex.from_product([level.index, wanted], names=["date", "ticker"])
    return pd.DataFrame({name: columns[name].to_numpy().ravel() for name in RICH}, index).dropna()


def moments(training_rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each ticker's mean and standard deviation; 1 stands in where a feature never varied."""
    by_ticker = training_rows[list(SCALARS)].groupby("ticker")
    sd = by_ticker.std()
    return by_ticker.mean(), sd.where(sd > FLAT_SD, 1.0)


def scale(rows: pd.DataFrame, mean: pd.DataFrame, sd: pd.DataFrame) -> pd.DataFrame:
    tickers = rows.index.get_level_values("ticker")
    z = (rows[list(SCALARS)] - mean.loc[tickers].to_numpy()) / sd.loc[tickers].to_numpy()
    return pd.concat([z, rows[[*RANKS, *MARKET]]], axis=1)


def _scalars(level: pd.DataFrame, volume: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    for days in (2, 5, 10, 20):
        yield f"mom_{days}", level.pct_change(days)
    for days in (5, 20):
        yield f"vol_{days}", level.pct_change().rolling(days).std()
    yield "rev_5", -level.pct_change(5)
    yield "volchg_5", volume.where(volume > 0).ffill().pct_change(5)
    yield "drawdown_20", level / level.rolling(20).max() - 1
    yield "rsi_14", rsi(level)
    yield from zip(MACD, macd(level), strict=True)


def _ranks(values: pd.DataFrame) -> pd.DataFrame:
    return (values.rank(axis=1) - 1).div(values.count(axis=1) - 1, axis=0)

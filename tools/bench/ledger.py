"""`effortlab.evaluate` beside the backtester bt, for every formation, weighting and entry.

    python -m tools.bench.ledger PRICES.parquet [--stocks 40] [--sessions 250]

The prices are long, with date, ticker, open, close, adj_close and volume. The score is the past
week's return. pandas makes bt's weights, and bt holds the shares and lists its trades. bt cannot
hold a stock without a price, so only stocks that are priced throughout are used.
"""

import argparse
import itertools
from pathlib import Path

import bt
import numpy as np
import pandas as pd

import effortlab

FORMATIONS = ("daily", "weekly", "monthly")
WEIGHTS = ("equal", "score", "value")
ENTRIES = ("next_open", "open", "next_close", "close")
COST_BPS = 10


def sample(path: Path, stocks: int, sessions: int) -> pd.DataFrame:
    """The last `sessions` of the most traded stocks, by date, with columns of field and ticker."""
    bars = pd.read_parquet(path).astype({"date": "datetime64[ns]"}).query("volume > 0")
    wide = bars.pivot(index="date", columns="ticker")
    wide = wide[wide["close"].count(axis=1) > stocks].iloc[-sessions:]
    traded = (wide["close"] * wide["volume"]).dropna(axis=1).sum()
    return wide.loc[:, wide.columns.get_level_values(1).isin(traded.nlargest(stocks).index)]


def largest_gap(bars: pd.DataFrame, formation: str, weights: str, entry: str) -> float:
    """The largest difference between the two in any day's net return, in bps."""
    days, level = bars.index, bars["adj_close"]
    scores = level.pct_change(5).iloc[5:-30]
    scores = scores[~scores.index.to_period(formation[0].upper()).duplicated(keep="last")].iloc[:-1]
    sizes = level * bars["volume"].mean()
    files = {"market_values": sizes} if weights == "value" else {}
    rules = {"formation": formation, "weights": weights, "entry": entry, "cost_bps": COST_BPS}
    report = effortlab.evaluate(scores, bars, jumps="keep", horizons=[1], **rules, **files)
    ours = report.tables["daily"].set_index("return_date")["net_bps"]

    at_close = entry.endswith("close")
    starts = days.get_indexer(scores.index) + entry.startswith("next") + at_close
    cohorts = _cohorts(scores, weights, sizes.iloc[starts - 1].set_axis(scores.index))
    hold = 21 if formation == "monthly" else 5
    ends = starts + hold if formation == "daily" else np.r_[starts[1:], starts[-1] + hold]
    # bt knows one price a row, so each session is two rows: its open and its close.
    opens = level.shift() if at_close else level * bars["open"] / bars["close"]
    opening, closing = days + pd.Timedelta(hours=9), days + pd.Timedelta(hours=16)
    prices = pd.concat([opens.set_axis(opening), level.set_axis(closing)]).sort_index().iloc[1:]
    targets = {
        opening[day]: cohorts[(starts <= day) & (day < ends)].mean()
        for day in sorted({*starts, *ends[:-1]})
    }
    targets[closing[ends[-1] - 1]] = 0 * cohorts.iloc[0]
    algos = [bt.algos.WeighTarget(pd.DataFrame(targets).T), bt.algos.Rebalance()]
    test = bt.Backtest(bt.Strategy("book", algos), prices, integer_positions=False)
    test.run()
    capital = test.strategy.values[closing].set_axis(days)
    traded = test.strategy.outlays.abs().sum(axis=1)
    traded = traded.groupby(traded.index.normalize()).sum().reindex(days)
    theirs = (1e4 * capital.diff() - COST_BPS * traded) / capital.shift()
    theirs = theirs.iloc[starts[0] + (4 if formation == "daily" else 0) : ends[-1]]
    return float((ours - theirs).abs().max(skipna=False))


def _cohorts(scores: pd.DataFrame, weights: str, sizes: pd.DataFrame) -> pd.DataFrame:
    """The top fifth less the bottom fifth, each one dollar."""
    size = {"equal": 1, "score": scores.sub(scores.median(axis=1), axis=0).abs(), "value": sizes}
    legs = [
        (scores.rank(axis=1, ascending=up) <= scores.shape[1] // 5) * size[weights]
        for up in (False, True)
    ]
    long, short = (leg.div(leg.sum(axis=1), axis=0) for leg in legs)
    return long - short


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.ledger")
    parser.add_argument("prices", type=Path)
    parser.add_argument("--stocks", type=int, default=40)
    parser.add_argument("--sessions", type=int, default=250)
    options = parser.parse_args()
    bars = sample(options.prices, options.stocks, options.sessions)
    for case in itertools.product(FORMATIONS, WEIGHTS, ENTRIES):
        print(f"{' '.join(case):28} largest gap on any day: {largest_gap(bars, *case):.1e} bps")


if __name__ == "__main__":
    main()

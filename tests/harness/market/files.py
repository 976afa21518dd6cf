"""Small made-up market files, and the readers' results for them."""

import numpy as np
import pandas as pd

from effortlab_harness.market.panel import load_panel
from effortlab_harness.market.prices import read_prices
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import find_files

CLEAN = """\
date,ticker,open,high,low,close,volume
2024-01-11,ACME,1101.5,1150.25,1050.1,1120.75,15200
2024-01-12,ACME,1125.5,1190.25,1080.1,1160.35,1710000
2024-01-16,ACME,1131.5,1170.25,1060.1,1100.15,900
2024-01-11,NA,18.54,18.75,18.12,18.59,49100
2024-01-12,NA,18.06,18.94,18.01,18.92,40400
2024-01-16,NA,18.16,18.66,18.03,18.63,65600
"""


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def bars(path, **settings):
    """Rows of the long layout, without the columns that the file lacks."""
    rows = read_prices(find_files(path), MarketData(prices=path, **settings)).rows()
    return rows.dropna(axis=1, how="all")


def panel(path, **settings):
    return load_panel(MarketData(prices=path, **settings))


def clean_frame():
    header, *lines = (line.split(",") for line in CLEAN.splitlines())
    frame = pd.DataFrame(lines, columns=header)
    return frame.astype({"date": "datetime64[ns]", **dict.fromkeys(header[2:], float)})


def assert_reads_as_clean(path, columns=None, **settings):
    expected = clean_frame()
    pd.testing.assert_frame_equal(
        bars(path, **settings), expected[columns] if columns else expected, check_dtype=False
    )


def quiet_market(tickers=("AAA", "BBB"), days=40):
    """Closes that drift by about 1% a day, each opening at the last."""
    rng, frames = np.random.default_rng(0), []
    for ticker in tickers:
        level = 100 * np.cumprod(1 + rng.normal(0, 0.01, days + 1))
        opens, closes = level[:-1], level[1:]
        columns = {
            "date": pd.bdate_range("2024-01-02", periods=days),
            "ticker": ticker,
            "open": opens,
            "high": np.maximum(opens, closes) * 1.002,
            "low": np.minimum(opens, closes) * 0.998,
            "close": closes,
            "volume": rng.uniform(9e5, 11e5, days).round(),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def saved(frame, folder):
    frame.to_parquet(folder / "prices.parquet")
    return folder / "prices.parquet"

"""Plant splits in adjusted prices, and count how many a study would ask about.

    python tools/measure_jumps.py PRICES

For each ratio, every stock gets one split on a seeded random day: earlier prices are multiplied
by the ratio and earlier volumes divided by it. The file is read without its adjusted close, and
then with one that missed the split.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from effortlab_harness.market.panel import clean
from effortlab_harness.market.prices import read_prices
from effortlab_harness.market.settings import MarketData
from effortlab_harness.market.sheets import find_files

RATIOS = {
    "10 for 1": 10,
    "2 for 1": 2,
    "3 for 2": 1.5,
    "4 for 3": 4 / 3,
    "5 for 4": 1.25,
    "1 for 10": 0.1,
}


def main(path: Path) -> None:
    data = MarketData(prices=path)
    prices = read_prices(find_files(path), data)
    close, rng = prices.fields["close"], np.random.default_rng(0)
    traded = (prices.fields["volume"] > 0).to_numpy()
    for name, ratio in {"nothing": 1, **RATIOS}.items():
        days = np.array([rng.choice(np.flatnonzero(column)[1:]) for column in traded.T])
        scale = np.where(np.arange(len(close))[:, None] < days, ratio, 1.0)
        missed = {k: v / scale if k == "volume" else v * scale for k, v in prices.fields.items()}
        unadjusted = {k: v for k, v in missed.items() if k != "adj_close"}
        planted = set(zip(close.columns, close.index[days], strict=True))
        counts = [
            sum(ratio == 1 or (jump.ticker, jump.date) in planted for jump in panel.findings.doubts)
            for panel in (clean(replace(prices, fields=f), data) for f in (unadjusted, missed))
        ]
        print(f"{name} in {len(planted)}: {counts[0]} unadjusted, {counts[1]} adjusted")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

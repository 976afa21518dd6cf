"""Plant unadjusted splits in adjusted prices, and count what the jump rule makes of them.

    python tools/measure_jumps.py PRICES

For each ratio, every stock gets one split on a seeded random day: earlier prices are multiplied
by the ratio and earlier volumes divided by it.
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
    found = clean(prices, data).findings.jumps
    print(f"As it is: {len(found)} large moves, {sum(bool(j.reason) for j in found)} removed")
    close, rng = prices.fields["close"], np.random.default_rng(0)
    traded = (prices.fields["volume"] > 0).to_numpy()
    for name, ratio in RATIOS.items():
        days = np.array([rng.choice(np.flatnonzero(column)[1:]) for column in traded.T])
        scale = np.where(np.arange(len(close))[:, None] < days, ratio, 1.0)
        fields = {k: v / scale if k == "volume" else v * scale for k, v in prices.fields.items()}
        planted = set(zip(close.columns, close.index[days], strict=True))
        jumps = clean(replace(prices, fields=fields), data).findings.jumps
        seen = [jump for jump in jumps if (jump.ticker, jump.date) in planted]
        removed = sum(bool(jump.reason) for jump in seen)
        print(
            f"{name}: {removed} removed, {len(seen) - removed} kept and reported, "
            f"{len(planted) - len(seen)} missed"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""alphalens-reloaded on a table of scores: its full tear sheet, and the figures that we compare.

Run by tools/bench/evaluate.py, with the Python of an environment that has that library.
Arguments: scores.parquet prices.parquet out-folder [--figures-only]
"""

import sys
import time
import warnings
from pathlib import Path

import matplotlib

matplotlib.use("Agg")
warnings.simplefilter("ignore")

import alphalens  # noqa: E402
import matplotlib.pyplot as plt  # noqa: E402
import pandas as pd  # noqa: E402

HORIZONS = (1, 5, 10)


def main(scores: str, prices: str, folder: str, *flags: str) -> None:
    out, started = Path(folder), (time.perf_counter(), time.process_time())
    factor = pd.read_parquet(scores).set_index(["date", "ticker"])["score"]
    closes = pd.read_parquet(prices).pivot(index="date", columns="ticker", values="adj_close")
    data = alphalens.utils.get_clean_factor_and_forward_returns(
        factor, closes, quantiles=5, periods=HORIZONS, filter_zscore=None
    )
    if not flags:
        # Without a screen nothing is drawn until it is saved.
        def save(*_: object, **__: object) -> None:
            for number in plt.get_fignums():
                plt.figure(number).savefig(out / f"{time.monotonic_ns()}.svg")
            plt.close("all")

        plt.show = save
        alphalens.tears.create_full_tear_sheet(data)
        spent = time.perf_counter() - started[0], time.process_time() - started[1]
        (out / "seconds.txt").write_text("{} {}".format(*spent))

    performance = alphalens.performance
    by_horizon = {
        "ic": performance.factor_information_coefficient(data),
        "returns": performance.mean_return_by_quantile(data)[0],
    }
    for name, table in by_horizon.items():
        table.set_axis(HORIZONS, axis="columns").to_csv(out / f"{name}.csv")
    turnover = {
        horizon: {
            quantile: performance.quantile_turnover(
                data["factor_quantile"], quantile, horizon
            ).mean()
            for quantile in range(1, 6)
        }
        for horizon in HORIZONS
    }
    pd.DataFrame(turnover).to_csv(out / "turnover.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])

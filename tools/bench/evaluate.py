"""`effortlab.evaluate` beside alphalens-reloaded: the same figures, and the time that each takes.

    python -m tools.bench.evaluate PRICES.parquet --peer PYTHON [--figures-only]

PYTHON belongs to an environment with alphalens-reloaded and pyarrow. The prices are long, with
date, ticker and adj_close. The score is the past month's return. Each side's time runs from the
two files to a report with its figures on disk, after its imports.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from effortlab.api.evaluation import evaluate

PEER = Path(__file__).parent / "peers" / "alphalens_sheet.py"
LONGEST_HORIZON = 10


def write_inputs(source: Path, folder: Path) -> tuple[Path, Path]:
    """Only stocks that are priced on every day since their first, as the two fill gaps unalike."""
    bars = pd.read_parquet(source, columns=["date", "ticker", "adj_close"])
    closes = bars.astype({"date": "datetime64[ns]"}).pivot(index="date", columns="ticker")
    closes = closes["adj_close"]
    closes = closes[closes.isna().mean(axis=1) <= closes.isna().mean(axis=1).cummin() + 1e-9]
    closes = closes.loc[:, (closes.notna() | closes.ffill().isna()).all()]
    scores = (closes / closes.shift(21) - 1).iloc[:-LONGEST_HORIZON]
    paths = folder / "scores.parquet", folder / "prices.parquet"
    scores.stack().dropna().rename("score").reset_index().to_parquet(paths[0])
    prices = closes.stack().dropna().rename("adj_close").reset_index()
    prices.assign(close=prices["adj_close"]).to_parquet(paths[1])
    return paths


def largest_gaps(tables: dict[str, pd.DataFrame], peer: Path) -> dict[str, float]:
    def gap(name: str, ours: pd.DataFrame) -> float:
        # A day on which no price moved has no IC, and must have none on either side.
        theirs = pd.read_csv(peer / f"{name}.csv", index_col=0).fillna(9).to_numpy()
        return float(abs(ours.fillna(9).to_numpy() - theirs).max())

    def by_horizon(table: str, index: str, values: str) -> pd.DataFrame:
        return tables[table].pivot(index=index, columns="horizon", values=values)

    return {
        "IC on any date": gap("ic", by_horizon("daily_ic", "formation_date", "ic")),
        "quantile return": gap(
            "returns", by_horizon("quantile_returns", "quantile", "mean_bps") / 1e4
        ),
        "quantile turnover": gap(
            "turnover", by_horizon("quantile_turnover", "quantile", "turnover")
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.bench.evaluate")
    parser.add_argument("prices", type=Path)
    parser.add_argument("--peer", required=True, help="a Python that has alphalens-reloaded")
    parser.add_argument("--figures-only", action="store_true", help="skip the tear sheet's timing")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scores, prices = write_inputs(options.prices, folder)
        flags = ["--figures-only"] * options.figures_only
        command = [options.peer, PEER, scores, prices, folder, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        started = time.perf_counter(), time.process_time()
        # alphalens trades at the close of the score's date, and takes every move as it stands.
        report = evaluate(scores, prices, entry="close", jumps="keep", out=folder / "report")
        ours = time.perf_counter() - started[0], time.process_time() - started[1]
        print(f"{len(pd.read_parquet(scores)):,} scores. Largest difference from alphalens:")
        for figure, gap in largest_gaps(report.tables, folder).items():
            print(f"  {figure}: {gap:.1e}")
        if not options.figures_only:
            theirs = map(float, (folder / "seconds.txt").read_text().split())
            for clock, own, peer in zip(("wall", "CPU"), ours, theirs, strict=True):
                print(f"{clock}: effortlab {own:.1f} s, alphalens {peer:.1f} s ({peer / own:.1f}x)")


if __name__ == "__main__":
    main()

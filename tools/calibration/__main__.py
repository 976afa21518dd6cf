"""python -m tools.calibration [PRICES] [--trials N] [--seed N] [--eligible N] [--only CHECK ...]"""

import argparse
import time
from pathlib import Path

from effortlab_harness.errors import InputError
from tools.calibration import checks, portfolios, series
from tools.calibration.headline import headline
from tools.calibration.markets import ELIGIBLE, generated_market, real_markets
from tools.calibration.recall import concentration, recall
from tools.calibration.setup import Setup

GENERATED_MARKETS = 6
CHECKS = {
    "headline": headline,
    "coverage": series.coverage_on_series,
    "heterogeneity": series.heterogeneity_on_series,
    "intervals": checks.intervals,
    "reporting": checks.reporting,
    "raw-skill": checks.raw_skill,
    "stresses": checks.stresses,
    "fixed-paths": checks.fixed_paths,
    "power": checks.power_predictions,
    "detection": checks.detection,
    "looks": checks.sequence_on_studies,
    "sequence": series.sequence_on_series,
    "forms": portfolios.forms,
    "rank-ic": portfolios.rank_ic,
    "recall": recall,
    "concentration": concentration,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.calibration")
    parser.add_argument("prices", nargs="?", type=Path, help="daily bars of real stocks")
    parser.add_argument("--eligible", type=int, default=ELIGIBLE, help="how many of them to use")
    parser.add_argument("--trials", type=int, default=2000, help="for each main scenario")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    options = parser.parse_args()
    if options.eligible < 12 or options.trials < 2 or options.seed < 0:
        parser.error("give --eligible 12 or more, --trials 2 or more and --seed 0 or more")

    markets = {"generated": [generated_market(options.seed + n) for n in range(GENERATED_MARKETS)]}
    if options.prices:
        try:
            markets["real"] = real_markets(options.prices, options.eligible)
        except InputError as error:
            parser.error(str(error))
        if not markets["real"]:
            parser.error(f"{options.prices} holds no whole calendar year with 273 earlier sessions")
    setup = Setup(markets, options.trials, options.seed)
    print("Simulated arms throughout. Monte Carlo standard errors are in parentheses.")
    for name in options.only:
        table = CHECKS[name](setup)
        print(f"\n{name}: {CHECKS[name].__doc__}")
        print(table.to_string(index=False) if len(table) else "Needs real prices.", flush=True)
    print(f"\n{time.process_time():.0f} CPU-seconds")


if __name__ == "__main__":
    main()

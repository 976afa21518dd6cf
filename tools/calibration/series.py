"""Checks on plain series that are built to be hard."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from effortlab_analysis.stats.heterogeneity import heterogeneity
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.paired import paired_effect
from effortlab_analysis.stats.sequence import confidence_sequence
from effortlab_analysis.walk_forward.inference import mean_test
from tools.calibration.markets import DATES, HOLD
from tools.calibration.setup import Setup, share


def coverage_on_series(setup: Setup) -> pd.DataFrame:
    """How often each 95% interval holds the true mean."""
    rows = []
    for name, draw in SERIES.items():
        for dates in 20, 40, 60, DATES:
            rng = setup.rng("coverage", name, str(dates))
            paths = [draw(rng, dates + DATES)[DATES:] for _ in range(2 * setup.trials)]
            effects = [paired_effect(path) for path in paths]
            walk = [mean_test(path, 1) for path in paths]
            rows.append(
                {
                    "series": name,
                    "dates": dates,
                    "calibrated %": share(
                        [e.calibrated_low_bps < 0 < e.calibrated_high_bps for e in effects]
                    ),
                    "walk-forward %": share([t["ci_low"] < 0 < t["ci_high"] for t in walk]),
                    "paper's %": share([e.ci_low_bps < 0 < e.ci_high_bps for e in effects]),
                }
            )
    return pd.DataFrame(rows)


def heterogeneity_on_series(setup: Setup) -> pd.DataFrame:
    """How often periods with one mean are found to differ, at the 5% level."""
    rows = []
    for name, draw in SERIES.items():
        for count, dates in (2, 120), (4, 60), (4, 20):
            rng, periods = setup.rng("periods", name), np.arange(count).repeat(dates)
            tests = [
                heterogeneity(draw(rng, len(periods)), periods) for _ in range(2 * setup.trials)
            ]
            rows.append(
                {
                    "series": name,
                    "periods": f"{count} of {dates}",
                    "Welch %": share([test.p < 0.05 for test in tests]),
                    "paper's %": share([test.paper_p < 0.05 for test in tests]),
                }
            )
    return pd.DataFrame(rows)


def sequence_on_series(setup: Setup) -> pd.DataFrame:
    """False alarms of the confidence sequence on series that are built to be hard."""
    rows = []
    for name, draw in SERIES.items():
        rng = setup.rng("series", name)
        paths = [confidence_sequence(draw(rng, 10 * DATES)) for _ in range(2 * setup.trials)]
        alarms = np.array([(path["low_bps"] > 0) | (path["high_bps"] < 0) for path in paths])
        rows.append(
            {
                "series": name,
                "250 looks %": share(alarms[:, :DATES].any(axis=1)),
                "2,500 looks %": share(alarms.any(axis=1)),
            }
        )
    return pd.DataFrame(rows)


def _clustered(rng: np.random.Generator, n: int) -> Floats:
    """Student's t(4) under a log volatility that persists for about a month."""
    return np.asarray(
        rng.standard_t(4, n) * np.exp(lfilter([0.15], [1, -0.95], rng.normal(size=n)))
    )


def _overlapping(shocks: Floats) -> Floats:
    return np.convolve(shocks, np.ones(HOLD))[: len(shocks)]


SERIES: dict[str, Callable[[np.random.Generator, int], Floats]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "t(4), clustered volatility": _clustered,
    "the same, each shock lasting 5 days": lambda rng, n: _overlapping(_clustered(rng, n)),
    "the same, AR(1) at 0.5": lambda rng, n: lfilter([1], [1, -0.5], _clustered(rng, n)),
    "skewness 2, each shock lasting 5 days": lambda rng, n: _overlapping(rng.gamma(1, 1, n) - 1),
}

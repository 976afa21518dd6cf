"""What the data say of the paper's hypotheses on complexity (H1) and variance (H2).

Each measure is one number a date, so a slope or a gap is tested like any other daily series.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from effortlab_analysis.walk_forward.accuracy import across_universes
from effortlab_analysis.walk_forward.baselines import BASELINES
from effortlab_analysis.walk_forward.data import Study
from effortlab_analysis.walk_forward.forecasts import Cell
from effortlab_analysis.walk_forward.inference import mean_test, with_holm
from effortlab_analysis.walk_forward.trading import Book

NAMES_A_STEP = 10
"""Slopes are for ten more names."""

LOSS, SLOPE, CURVATURE = "ranking loss", "slope against U", "curvature in U"
DISPERSION, IC_VARIANCE, TRADED = "dispersion (bps)", "variance of daily IC", "traded a day"
NET = "net P&L (bps)"


def trend(loss: pd.DataFrame, degree: int) -> pd.Series:
    """Each date's leading coefficient, in a polynomial through its losses (date x universe)."""
    sizes = loss.columns.to_numpy(dtype=float) / NAMES_A_STEP
    # Rounded, so that equal losses have a slope of exactly zero.
    return pd.Series(np.polyfit(sizes, loss.to_numpy().T, degree)[0].round(12), loss.index)


def slopes(study: Study, cells: Sequence[Cell]) -> pd.DataFrame:
    """Test whether ranking loss changes with the size of the universe; empty with only one."""
    if len(study.settings.universes) < 2:
        return pd.DataFrame()
    rows = [
        {"forecaster": name, "horizon": horizon}
        | mean_test(trend(across_universes(cells, horizon, "ranking_loss", name), 1), horizon)
        for horizon in study.settings.horizons
        for name in (*BASELINES, *(arm.name for arm in study.arms))
    ]
    table = with_holm(pd.DataFrame(rows)).rename(columns={"mean": "slope"})
    words = {1: "worsens with U", -1: "improves with U", 0: "no clear trend"}
    return table.assign(reading=table.pop("direction").map(words))


def contrasts(study: Study, cells: Sequence[Cell], books: Sequence[Book]) -> pd.DataFrame:
    """Thinking minus direct, averaged over universes. Holm's families are the measures."""
    rows = []
    for horizon in study.settings.horizons:
        for thinking, direct in study.pairs:
            own = dict(_measures(cells, books, horizon, thinking.name))
            for measure, baseline in _measures(cells, books, horizon, direct.name):
                both = pd.DataFrame({"own": own[measure], "baseline": baseline}).dropna()
                rows.append(
                    {"measure": measure, "forecaster": thinking.name, "baseline": direct.name}
                    | {"horizon": horizon, "forecaster_mean": both["own"].mean()}
                    | {"baseline_mean": both["baseline"].mean()}
                    | mean_test((both["own"] - both["baseline"]).round(12), horizon)
                )
    if not rows:
        return pd.DataFrame()
    families = pd.DataFrame(rows).groupby("measure", sort=False)
    table = pd.concat([with_holm(family) for _, family in families], ignore_index=True)
    words = {1: "higher with thinking", -1: "lower with thinking", 0: "no clear gap"}
    table["reading"] = table["direction"].map(words)
    return table.rename(columns={"mean": "difference"})


def _measures(
    cells: Sequence[Cell], books: Sequence[Book], horizon: int, name: str
) -> Iterator[tuple[str, pd.Series]]:
    loss = across_universes(cells, horizon, "ranking_loss", name)
    yield LOSS, loss.mean(axis=1)
    for degree, measure in ((1, SLOPE), (2, CURVATURE)):
        if loss.shape[1] > degree:
            yield measure, trend(loss, degree)
    yield DISPERSION, 1e4 * across_universes(cells, horizon, "dispersion", name).mean(axis=1)
    # Failed dates are left out here: their imputed zeros would pass for steadiness.
    ic = across_universes(cells, horizon, "ic", name)
    yield IC_VARIANCE, ((ic - ic.mean()) ** 2).mean(axis=1)
    days = [b.leading for b in books if b.forecaster == name and b.cell.horizon == horizon]
    for measure, column in ((TRADED, "traded"), (NET, "net_bps")):
        yield measure, pd.concat([rows[column] for rows in days], axis=1).mean(axis=1)

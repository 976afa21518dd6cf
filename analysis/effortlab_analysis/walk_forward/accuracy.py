"""How well each forecaster ranked and forecast, as tables (Sodha 2025, section 5)."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtrit

from effortlab_analysis.kept import Kept
from effortlab_analysis.stats.multiple import holm
from effortlab_analysis.walk_forward.baselines import RIDGE
from effortlab_analysis.walk_forward.data import Arm
from effortlab_analysis.walk_forward.forecasts import Cell, cells_of, stacked
from effortlab_analysis.walk_forward.inference import (
    LEVEL,
    dependence_days,
    diebold_mariano,
    mean_test,
    pesaran_timmermann,
    sign_agreement,
    spa,
    with_holm,
)

SPA_TRUSTED_BLOCKS = 12
"""With fewer blocks than this the bootstrap rejects too often, so no claim is made."""


def forecasts(cells: Sequence[Cell]) -> pd.DataFrame:
    """List every forecast beside the return that followed."""
    return stacked(
        {"forecaster": name, **cell.key}
        | cells_of(scores.notna().to_numpy(), score=scores, realized=cell.realized)
        for cell in cells
        for name, scores in cell.scores.items()
    )


def by_date(cells: Sequence[Cell]) -> pd.DataFrame:
    """List each forecaster's daily measures of accuracy."""
    measures = "ranking_loss", "squared_error", "dispersion"
    return stacked(
        {"forecaster": name, **cell.key, "date": cell.realized.index}
        | {each: getattr(cell, each)[name].reindex(cell.realized.index) for each in measures}
        for cell in cells
        for name in cell.scores
    )


def ranking(cells: Sequence[Cell]) -> pd.DataFrame:
    """Test each forecaster's ranking loss against the 1 that guessing earns."""
    rows = []
    for cell in cells:
        answered = ~cell.failed.any(axis=1).loc[cell.outcomes.index]
        for name, loss in cell.ranking_loss.items():
            skill = mean_test(1 - loss, cell.horizon)
            rows.append(
                {"forecaster": name, **cell.key, "ranking_loss": loss.mean(), **skill}
                | {"ci_low": 1 - skill["ci_high"], "ci_high": 1 - skill["ci_low"]}
                | _over_windows(loss.groupby(cell.months).mean())
                | {
                    "constant_dates": int(cell.ic[name].isna().sum()),
                    "common_dates": int(answered.sum()),
                    "common_ranking_loss": loss[answered].mean(),
                    "mse": cell.squared_error[name].mean(),
                }
            )
    table = with_holm(pd.DataFrame(rows)).rename(columns={"mean": "ic"})
    words = {1: "better than chance", -1: "worse than chance", 0: "no clear skill"}
    return table.assign(reading=table.pop("direction").map(words))


def diebold_mariano_pairs(cells: Sequence[Cell]) -> pd.DataFrame:
    """Test every pair of forecasters on squared error. Ridge comes first, so it is the base."""
    rows = [
        {"forecaster": name, "base": base, **cell.key}
        | diebold_mariano(cell.squared_error[name], cell.squared_error[base], cell.horizon)
        for cell in cells
        for base, name in combinations(cell.scores, 2)
    ]
    table = with_holm(pd.DataFrame(rows)).rename(columns={"mean": "mse_difference"})
    direction = table.pop("direction")
    smaller = table["base"].where(table["mse_difference"] > 0, table["forecaster"])
    return table.assign(
        lower_mse=smaller.where(table["mse_difference"] != 0, "neither"),
        favours=smaller.where(direction != 0, "neither clearly"),
    )


def directions(cells: Sequence[Cell]) -> pd.DataFrame:
    """Test whether each forecaster gets the sign of a return right more often than by chance."""
    rows = []
    for cell in cells:
        actual = cell.outcomes.to_numpy()
        known = ~np.isnan(actual)
        for name, scores in cell.scores.items():
            forecast = scores.loc[cell.outcomes.index].to_numpy()
            pooled = pesaran_timmermann(forecast[known], actual[known])
            rows.append(
                {"forecaster": name, **cell.key, "hit_rate": pooled.hit_rate}
                | mean_test(sign_agreement(forecast, actual), cell.horizon)
                | {"pooled_statistic": pooled.statistic, "pooled_p": pooled.p_one_sided}
            )
    table = with_holm(pd.DataFrame(rows)).rename(columns={"mean": "sign_covariance"})
    words = {1: "calls direction", -1: "calls it backwards", 0: "no clear link"}
    return table.assign(reading=table.pop("direction").map(words))


def superiority(cells: Sequence[Cell], resamples: int, seed: int, kept: Kept) -> pd.DataFrame:
    """Test whether any forecaster ranks better than ridge (SPA), with longer blocks as checks."""

    def row(cell: Cell) -> dict[str, object]:
        base, others = cell.ranking_loss[RIDGE], cell.ranking_loss.drop(columns=RIDGE)
        block = dependence_days(cell.horizon)
        main, double, quadruple = (
            spa(base, others, block=block * times, resamples=resamples, seed=seed)
            for times in (1, 2, 4)
        )
        return (
            {"base": RIDGE, **cell.key, "dates": len(base), "block": block, "best": main.best}
            | {"t_obs": main.t_obs, "p": main.p, "p_block_x2": double.p, "p_block_x4": quadruple.p}
            | {"reason": main.reason}
        )

    inputs: list[object] = [resamples, seed, [(cell.key, list(cell.scores)) for cell in cells]]
    inputs += [cell.ranking_loss.to_numpy() for cell in cells]
    rows = kept.table(inputs, lambda: pa.Table.from_pylist([row(cell) for cell in cells]))
    table = pd.DataFrame(rows.to_pylist())
    table["p_holm"] = holm(table["p"])
    table["testable"] = table["p"].notna() & (table["dates"] >= SPA_TRUSTED_BLOCKS * table["block"])
    table["beats_base"] = table["testable"] & (table["p_holm"] < LEVEL)
    favours = table["best"].where(table["beats_base"], "none over ridge")
    return table.assign(favours=favours.where(table["testable"], "cannot say"))


def around_cutoffs(cells: Sequence[Cell], arms: Sequence[Arm]) -> pd.DataFrame:
    """IC on the dates that a model may remember, and on those after its knowledge cutoff."""
    rows = []
    for arm in arms:
        if arm.knowledge_cutoff is None:
            continue
        for horizon in sorted({cell.horizon for cell in cells}):
            ic = 1 - across_universes(cells, horizon, "ranking_loss", arm.name).mean(axis=1)
            after = ic.index > pd.Timestamp(arm.knowledge_cutoff)
            rows += [
                {"forecaster": arm.name, "horizon": horizon, "cutoff": arm.knowledge_cutoff}
                | {"period": period, **mean_test(part, horizon)}
                for period, part in (("up to", ic[~after]), ("after", ic[after]))
            ]
    return pd.DataFrame(rows).rename(columns={"mean": "ic"})


def across_universes(cells: Sequence[Cell], horizon: int, measure: str, name: str) -> pd.DataFrame:
    """Date x universe of one of `Cell`'s daily measures, on the dates that all universes have."""
    series = {c.universe: getattr(c, measure)[name] for c in cells if c.horizon == horizon}
    return pd.DataFrame(series).dropna()


def _over_windows(means: pd.Series) -> dict[str, float]:
    """The paper's own summary: the mean of the test windows' means, with a t interval."""
    n = len(means)
    margin = stdtrit(n - 1, 0.975) * means.std() / math.sqrt(n) if n > 1 else math.nan
    return {
        "windows": n,
        "window_ranking_loss": means.mean(),
        "window_ci_low": means.mean() - margin,
        "window_ci_high": means.mean() + margin,
    }

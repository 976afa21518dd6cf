"""Every forecaster's scores beside what happened, for each universe and horizon."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.kept import Kept
from effortlab_analysis.stats.association import spearman
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.threads import in_threads
from effortlab_analysis.walk_forward.baselines import (
    BASELINES,
    RIDGE,
    fit_baselines,
    fitting_rules,
    forward_returns,
    split_window,
)
from effortlab_analysis.walk_forward.calibration import blend, calibrate
from effortlab_analysis.walk_forward.data import Study, load_scores, load_window

FACTORS = {"momentum": "mom_20_xrank", "reversal": "rev_5_xrank", "volatility": "vol_20_xrank"}
_THREADS = min(os.cpu_count() or 1, 8)


@dataclass(frozen=True)
class Cell:
    """One universe at one horizon. Frames are date x ticker, NaN outside the date's universe."""

    universe: int
    horizon: int
    months: pd.Series
    """Each date's test window."""
    scores: Mapping[str, pd.DataFrame]
    realized: pd.DataFrame
    failed: pd.DataFrame
    """Date x arm: whether the task had no usable answer."""
    factors: Mapping[str, pd.DataFrame]
    """Each name's rank on the characteristics that exposures are measured against."""

    @property
    def key(self) -> dict[str, int]:
        return {"universe": self.universe, "horizon": self.horizon}

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """`realized`, without the last dates whose horizon the prices do not reach."""
        return self.realized.dropna(how="all")

    @cached_property
    def ic(self) -> pd.DataFrame:
        """Each date's rank correlation of scores and returns, by forecaster; NaN if all tie."""
        dates = self.outcomes.index
        ic = {name: spearman(s.loc[dates], self.outcomes) for name, s in self.scores.items()}
        return pd.DataFrame(ic, dates)

    @cached_property
    def ranking_loss(self) -> pd.DataFrame:
        """1 - IC. Equal scores count as an IC of 0, so that failures stay in the comparison."""
        return 1 - self.ic.fillna(0)

    @cached_property
    def squared_error(self) -> pd.DataFrame:
        """Each date's mean squared error, by forecaster."""
        errors = {name: ((s - self.realized) ** 2).mean(axis=1) for name, s in self.scores.items()}
        return pd.DataFrame(errors).loc[self.outcomes.index]

    @cached_property
    def dispersion(self) -> pd.DataFrame:
        """Date x forecaster: the standard deviation of scores; NaN for an arm that failed."""
        spread = pd.DataFrame({name: s.std(axis=1) for name, s in self.scores.items()})
        return spread.mask(self.failed.reindex(columns=spread.columns, fill_value=False))


def stacked(parts: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Stack the parts into one long table. A label stands for as many rows as its arrays have."""
    spread = [dict(zip(p, np.broadcast_arrays(*p.values()), strict=True)) for p in parts]
    return pd.DataFrame({name: np.concatenate([p[name] for p in spread]) for name in spread[0]})


def cells_of(where: NDArray[np.bool_], **frames: pd.DataFrame) -> dict[str, Any]:
    """The `date`, the `ticker` and each frame's value, for the cells that are marked."""
    (days, names), first = np.nonzero(where), next(iter(frames.values()))
    labels = {"date": first.index.to_numpy()[days], "ticker": first.columns.to_numpy()[names]}
    return labels | {name: frame.to_numpy()[where] for name, frame in frames.items()}


def walk_forward(
    con: duckdb.DuckDBPyConnection,
    study: Study,
    progress: Callable[[str], None],
    kept: Kept,
) -> list[Cell]:
    """Fit the baselines window by window, and set the models' scores beside theirs."""
    settings, run = study.settings, study.record.run
    months = study.universes["month"].drop_duplicates()
    tested: list[tuple[int, int, pd.DataFrame]] = []

    def training() -> Iterator[tuple[Floats, Floats, Floats]]:
        for number, month in enumerate(months, start=1):
            progress(f"Fitting baselines for {month:%Y-%m} (window {number} of {len(months)})")
            window = load_window(con, run, month.date())
            for universe, horizon in product(settings.universes, settings.horizons):
                rows, features = window[window["rank"] <= universe], study.features(universe)
                test, arrays = split_window(rows, study.close_to_close, features, horizon)
                tested.append((universe, horizon, test.join(rows[list(FACTORS.values())])))
                yield arrays

    def fit(arrays: tuple[Floats, Floats, Floats]) -> dict[str, Floats]:
        inputs = [*arrays, fitting_rules(settings)]
        table = kept.table(inputs, lambda: pa.table(fit_baselines(*arrays, settings)))
        return {name: table[name].to_numpy() for name in table.column_names}

    # scikit-learn swaps the warning filters, and in threads can leave the wrong ones behind.
    with warnings.catch_warnings(), threadpool_limits(1):
        fits = list(in_threads(fit, training(), _THREADS))
    parts = defaultdict(list)
    for (universe, horizon, test), forecasts in zip(tested, fits, strict=True):
        parts[universe, horizon].append(test.assign(**forecasts))
    scores = load_scores(con, run)
    return [
        _cell(
            study,
            universe,
            horizon,
            pd.concat(parts[universe, horizon]),
            scores[(scores["universe"] == universe) & (scores["horizon"] == horizon)],
        )
        for horizon, universe in product(settings.horizons, settings.universes)
    ]


def _cell(
    study: Study, universe: int, horizon: int, fitted: pd.DataFrame, answers: pd.DataFrame
) -> Cell:
    # A date with fewer than two priced names was never asked.
    fitted = fitted[fitted["date"].isin(answers["date"])]
    ahead = forward_returns(study.close_to_close, horizon)
    if ahead.loc[fitted["date"].unique()].dropna().empty:
        raise AnalysisError(
            f"The prices end on {ahead.index[-1]:%Y-%m-%d}, before any {horizon}-day forecast came "
            "due. Append later prices and run the study again; its answers are not bought twice."
        )

    def wide(rows: pd.DataFrame, column: str) -> pd.DataFrame:
        return rows.pivot(index="date", columns="ticker", values=column)

    by_date = fitted.groupby("date")[["month", "train_mean", "train_sd"]].first()
    scores = {name: wide(fitted, name) for name in BASELINES}
    ridge, settings = scores[RIDGE], study.settings
    failed = {}
    for arm in study.arms:
        own = answers[(answers["model"] == arm.model) & (answers["effort"] == arm.effort)]
        failed[arm.name] = own.groupby("date")["imputed"].all()
        raw = scores[arm.name] = wide(own, "score").reindex_like(ridge)
        calibrated = calibrate(
            raw, by_date["train_mean"], by_date["train_sd"], settings.winsor_share
        )
        scores[f"{arm.name}_cal"] = calibrated
        scores[f"{arm.name}_cal_blend"] = blend(calibrated, ridge, settings.blend_weight)
    return Cell(
        universe=universe,
        horizon=horizon,
        months=by_date["month"],
        scores=scores,
        realized=ahead.reindex_like(ridge).where(ridge.notna()),
        failed=pd.DataFrame(failed),
        factors={factor: wide(fitted, column) for factor, column in FACTORS.items()},
    )

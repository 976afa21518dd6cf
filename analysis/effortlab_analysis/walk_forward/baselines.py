"""Ridge and a random forest, refitted in every window on what the models are shown."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from effortlab_analysis.errors import AnalysisError
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.walk_forward.data import Settings

RIDGE, FOREST = "ridge", "random_forest"
BASELINES = (RIDGE, FOREST)


def forward_returns(close_to_close: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """Compound returns from each close to the one `horizon` sessions on; NaN past the frame's end.

    A name with no price on a day stands at its last one.
    """
    growth = 1 + close_to_close.fillna(0)
    total = growth.shift(-1)
    for ahead in range(2, horizon + 1):
        total *= growth.shift(-ahead)
    return total - 1


def split_window(
    rows: pd.DataFrame,
    close_to_close: pd.DataFrame,
    features: Sequence[str],
    horizon: int,
) -> tuple[pd.DataFrame, tuple[Floats, Floats, Floats]]:
    """A window's test rows with the moments of its labels, and what `fit_baselines` takes."""
    train, test = rows[rows["sample"] == "train"], rows[rows["sample"] == "test"]
    # Returns are cut at the end of training, so a label that would reach further does not exist.
    known = close_to_close.loc[train["date"].min() : train["date"].max()]
    labels = _at_rows(forward_returns(known, horizon), train)
    labelled = ~np.isnan(labels)
    x, y = train[list(features)].to_numpy()[labelled], labels[labelled]
    if len(y) < 2:
        raise AnalysisError(
            f"The window of {rows['month'].iloc[0]:%B %Y} has no training rows for a horizon of "
            f"{horizon}. Give it more history, or a later start, and run it again."
        )
    tested = test[["month", "date", "ticker"]].assign(train_mean=y.mean(), train_sd=y.std(ddof=1))
    return tested, (x, y, test[list(features)].to_numpy())


def fitting_rules(settings: Settings) -> dict[str, object]:
    """The settings that `fit_baselines` reads."""
    prefixes = ("ridge_", "forest_", "seed")
    return {name: value for name, value in asdict(settings).items() if name.startswith(prefixes)}


def fit_baselines(x: Floats, y: Floats, unseen: Floats, settings: Settings) -> dict[str, Floats]:
    """Each baseline's forecasts, from arrays, since threads may not share pandas objects."""
    if not len(unseen):
        return {}
    # Loading scikit-learn takes longer than reading every kept forecast.
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    ridge = make_pipeline(StandardScaler(), Ridge(alpha=settings.ridge_alpha))
    forest = RandomForestRegressor(
        n_estimators=settings.forest_trees,
        max_depth=settings.forest_depth,
        min_samples_leaf=settings.forest_leaf_rows,
        max_samples=min(settings.forest_sample_rows, len(y)),
        max_features="sqrt",
        random_state=settings.seed,
    )
    return {RIDGE: ridge.fit(x, y).predict(unseen), FOREST: forest.fit(x, y).predict(unseen)}


def _at_rows(wide: pd.DataFrame, rows: pd.DataFrame) -> Floats:
    at = (
        wide.index.get_indexer(pd.Index(rows["date"])),
        wide.columns.get_indexer(pd.Index(rows["ticker"])),
    )
    return np.asarray(wide.to_numpy()[at])

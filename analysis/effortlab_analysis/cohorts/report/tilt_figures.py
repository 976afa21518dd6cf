"""The figure of the tilts that moved with effort."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.report.power_figures import label
from effortlab_analysis.report.style import INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def tilt_map(figure: Figure, tilts: pd.DataFrame) -> None:
    features = list(dict.fromkeys(tilts["feature"]))
    change = tilts["change"].to_numpy(float).reshape(-1, len(features))
    reach = max(float(np.nanmax(np.abs(change))), 0.1)
    axes = figure.subplots()
    edges = np.arange(change.shape[1] + 1) - 0.5, np.arange(len(change) + 1) - 0.5
    cells = axes.pcolormesh(*edges, change, cmap="RdBu", vmin=-reach, vmax=reach)
    rows, columns = np.nonzero((tilts["p_holm"] < 0.05).to_numpy().reshape(change.shape))
    axes.plot(columns, rows, "o", color=INK, markeredgecolor="white")
    axes.set_xticks(range(len(features)), features, rotation=45, ha="right")
    names = [label(row) for row in tilts.iloc[:: len(features)].itertuples()]
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    figure.colorbar(cells, label="Change in tilt", fraction=0.04)

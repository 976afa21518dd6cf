"""The figures of tilts and of skill by holding day, each drawn from a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.precision.figures import label
from effortlab_analysis.report.style import DASHES, INK, MARKERS, MUTED, PALETTE, legend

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


def skill_lines(figure: Figure, skill: pd.DataFrame) -> None:
    models, conditions, efforts = (
        list(dict.fromkeys(skill[column])) for column in ("model", "condition", "effort")
    )
    panels = figure.subplots(len(models), len(conditions), sharex=True, sharey=True, squeeze=False)
    for _, line in skill.groupby(["model", "condition", "effort"], sort=False):
        model, condition, effort = line.iloc[0][["model", "condition", "effort"]]
        axes, place = (
            panels[models.index(model), conditions.index(condition)],
            efforts.index(effort),
        )
        axes.errorbar(
            line["day"] + 0.07 * (place - (len(efforts) - 1) / 2),
            line["mean_bps"],
            (line["ci_high_bps"] - line["mean_bps"]).fillna(0),
            color=PALETTE[place % len(PALETTE)],
            marker=MARKERS[place % len(MARKERS)],
            linestyle=DASHES[place % len(DASHES)],
            markersize=3,
            elinewidth=0.6,
            label=effort,
        )
        axes.set_title(f"{model}, {condition}")
    for axes in panels.flat:
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.locator_params(axis="x", integer=True)
    for axes in panels[-1]:
        axes.set_xlabel("Holding day")
    for axes in panels[:, 0]:
        axes.set_ylabel("bps")
    legend(figure, list(panels.flat))

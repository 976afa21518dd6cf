"""The figures of a family of contrasts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.checks.figures import EFFECT_AXIS
from effortlab_analysis.report.cells import MINUS
from effortlab_analysis.report.style import DASHES, INK, MUTED, PALETTE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def forest(figure: Figure, rows: pd.DataFrame, threshold_bps: float) -> None:
    axes, kinds = figure.subplots(), list(rows["kind"].unique())
    for y, row in enumerate(rows.to_dict("records")):
        colour = PALETTE[kinds.index(row["kind"]) % len(PALETTE)]
        bar = [row["ci_low_bps"], row["ci_high_bps"]]
        axes.plot(bar, [y, y], color=colour, lw=2.2, solid_capstyle="butt")
        face = colour if row["supported"] else "white"
        axes.plot(row["mean_bps"], y, "o", color=colour, mfc=face, ms=5.5)
    axes.axvline(0, color=INK, lw=0.7, zorder=1)
    axes.axvline(threshold_bps, color=MUTED, lw=0.7, ls=(0, (4, 3)), zorder=1)
    axes.set_yticks(np.arange(len(rows)), list(rows["arm"] + f" {MINUS} " + rows["baseline"]))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=EFFECT_AXIS)


def paths(figure: Figure, net_bps: dict[str, pd.Series]) -> None:
    axes = figure.subplots()
    for number, (name, net) in enumerate(net_bps.items()):
        dashes, colour = divmod(number, len(PALETTE))
        grown = 100 * ((1 + net / 1e4).cumprod() - 1)
        style = DASHES[dashes % len(DASHES)]
        axes.plot(net.index, grown, color=PALETTE[colour], ls=style, lw=1.1, label=name)
    axes.axhline(0, color=INK, lw=0.7, zorder=1)
    axes.set_ylabel("Cumulative net return (%)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

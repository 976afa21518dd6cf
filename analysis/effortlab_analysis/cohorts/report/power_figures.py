"""The figure of power, and what other figures of contrasts share with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from effortlab_analysis.cohorts.data.portfolios import NAMES
from effortlab_analysis.report.style import INK, MUTED, PALETTE, legend

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def label(row: Any) -> str:
    """A contrast's or an arm's name, from a row of any table."""
    return f"{row.model} {row.effort}, {row.condition}"


def rows_height(rows: int) -> float:
    """The height in inches of a figure with this many rows."""
    return 1.2 + 0.3 * rows


def power_curves(figure: Figure, designs: pd.DataFrame, threshold_bps: float) -> None:
    by_dates, by_dollars = figure.subplots(1, 2, sharey=True)
    kinds = {(estimator, 1): name for estimator, name in NAMES.items()}
    most = designs["generations"].max()
    kinds.setdefault(("sharp", most), f"{NAMES['sharp']}, {most} generations")
    priced = bool((designs["cost_usd"] > 0).all())
    spent = "cost_usd" if priced else "requests"
    colours = MUTED, *PALETTE[:3]
    for ((estimator, generations), name), colour in zip(kinds.items(), colours, strict=False):
        kind = designs[
            (designs["estimator"] == estimator) & (designs["generations"] == generations)
        ]
        line = kind.groupby("dates", as_index=False)[[spent, "mde_bps"]].median()
        for axes, x in (by_dates, "dates"), (by_dollars, spent):
            axes.loglog(line[x], line["mde_bps"], color=colour, label=name)
    for axes in by_dates, by_dollars:
        if threshold_bps > 0:
            axes.axhline(threshold_bps, color=INK, linestyle="--", linewidth=0.8, label="Threshold")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:,g}")
            axis.set_ticks([], minor=True)
            axis.get_major_locator().set_params(subs=(1, 3))
    by_dates.set(xlabel="Formation dates", ylabel="Detectable effect (bps a day)")
    by_dollars.set_xlabel("Dollars for both arms" if priced else "Requests for both arms")
    legend(figure, [by_dates])

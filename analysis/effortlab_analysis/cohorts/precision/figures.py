"""The figures of the sharp estimate, the placebo and power, each drawn from a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from effortlab_analysis.cohorts.primary.data import Contrast
from effortlab_analysis.report.style import FAINT, INK, MUTED, PALETTE, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KEY = list(Contrast._fields)


def label(row: Any) -> str:
    """A contrast's or an arm's name, from a row of any table."""
    return f"{row.model} {row.effort}, {row.condition}"


def rows_height(rows: int) -> float:
    return 1.2 + 0.3 * rows


def sharp_forest(figure: Figure, sharp: pd.DataFrame, book: pd.DataFrame) -> None:
    axes = figure.subplots()
    _intervals(axes, book, -0.15, color=MUTED, marker="s", label="The paper's book")
    _intervals(axes, sharp, 0.15, color=PALETTE[0], marker="o", label="Sharp estimate")
    _name_rows(axes, sharp)
    axes.set_xlabel("Effect of effort on net return (bps a day)")
    legend(figure, [axes])


def placebo_bands(
    figure: Figure, effects: dict[str, pd.DataFrame], split: pd.DataFrame, placebo: pd.DataFrame
) -> None:
    panels = figure.subplots(1, len(effects), sharey=True)
    for axes, (estimator, rows) in zip(panels, effects.items(), strict=True):
        band = split.loc[split["estimator"] == estimator, "placebo_band_bps"].to_numpy()
        axes.barh(np.arange(len(rows)), 2 * band, 0.7, -band, color=FAINT, label="Placebo noise")
        own = placebo[placebo["estimator"] == estimator]
        dots = rows[KEY].assign(row=np.arange(len(rows))).merge(own, on=["model", "condition"])
        style = "Baseline against itself, audit dates"
        axes.plot(dots["mean_bps"], dots["row"] + 0.22, "x", color=MUTED, label=style)
        _intervals(axes, rows, -0.08, color=PALETTE[0], marker="o", label="Effect of effort")
        axes.set_title("The paper's book" if estimator == "book" else "Sharp estimate")
        axes.set_xlabel("bps a day")
        axes.use_sticky_edges = False
        _name_rows(axes, rows)
    legend(figure, panels)


def power_curves(figure: Figure, designs: pd.DataFrame, threshold_bps: float) -> None:
    by_dates, by_dollars = figure.subplots(1, 2, sharey=True)
    most = designs["generations"].max()
    kinds = {
        ("book", 1): "The paper's book",
        ("sharp", 1): "Sharp estimate",
    }
    kinds.setdefault(("sharp", most), f"Sharp, {most} generations")
    priced = bool((designs["cost_usd"] > 0).all())
    spent = "cost_usd" if priced else "requests"
    colours = MUTED, *PALETTE[:2]
    for ((estimator, generations), name), colour in zip(kinds.items(), colours, strict=False):
        kind = designs[
            (designs["estimator"] == estimator) & (designs["generations"] == generations)
        ]
        for _, line in kind.groupby(KEY, sort=False):
            for axes, x in (by_dates, "dates"), (by_dollars, spent):
                axes.loglog(line[x], line["mde_bps"], color=colour, linewidth=0.8, label=name)
    for axes in by_dates, by_dollars:
        if threshold_bps > 0:
            axes.axhline(threshold_bps, color=INK, linestyle="--", linewidth=0.8, label="Threshold")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
            axis.get_major_locator().set_params(subs=(1, 3))
    by_dates.set(xlabel="Formation dates", ylabel="Detectable effect (bps a day)")
    by_dollars.set_xlabel("Dollars for both arms" if priced else "Requests for both arms")
    legend(figure, [by_dates])


def _intervals(axes: Axes, rows: pd.DataFrame, offset: float, **style: Any) -> None:
    margin = (rows["ci_high_bps"] - rows["mean_bps"]).fillna(0)
    position = np.arange(len(rows)) + offset
    axes.errorbar(rows["mean_bps"], position, xerr=margin, linestyle="none", **style)


def _name_rows(axes: Axes, rows: pd.DataFrame) -> None:
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_yticks(range(len(rows)), [label(row) for row in rows.itertuples()])
    axes.set_ylim(len(rows) - 0.5, -0.5)

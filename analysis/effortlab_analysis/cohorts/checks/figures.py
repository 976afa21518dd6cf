"""The figures of a cohort study, each drawn from the rows of a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from effortlab_analysis.report.cells import MINUS, interval, number
from effortlab_analysis.report.style import DASHES, FAINT, INK, MARKERS, MUTED, PALETTE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

EFFECT_AXIS = "Difference in net return (bps a day)"
CONDITIONS = ("numerical", "identifiable", "masked")
LONGEST_LABEL = 40
RIGHT: dict[str, Any] = {"ha": "right", "va": "center"}


def by_model(rows: pd.DataFrame) -> pd.DataFrame:
    """Give rows of contrasts the `group`, `label` and `shade` by which they are drawn.

    The paper's conditions keep their colours from one report to the next.
    """
    used = list(rows["condition"].unique())
    order = CONDITIONS if set(used) <= set(CONDITIONS) else used
    return rows.assign(
        group=rows["model"],
        label=[f"{a}, {b}" for a, b in zip(rows["condition"], rows["contrast"], strict=True)],
        shade=[order.index(condition) for condition in rows["condition"]],
    )


def forest(figure: Figure, rows: pd.DataFrame, threshold_bps: float) -> None:
    """Draw each effect with its joint interval, filled where it is a clear gain or loss."""
    axes = figure.subplots()
    for y, row in zip(_effect_axes(axes, rows, "joint"), rows.to_dict("records"), strict=True):
        colour, marker = PALETTE[row["shade"] % len(PALETTE)], MARKERS[row["shade"] % len(MARKERS)]
        bar = [row["joint_low_bps"], row["joint_high_bps"]]
        axes.plot(bar, [y, y], color=colour, lw=2.2, solid_capstyle="butt")
        face = colour if row["supported"] else "white"
        axes.plot(row["mean_bps"], y, marker, color=colour, mfc=face, ms=5.5)
    axes.axvline(threshold_bps, color=MUTED, lw=0.7, ls=(0, (4, 3)), zorder=1)


def forest_inches(rows: pd.DataFrame) -> float:
    """The height that `forest` needs."""
    line = 0.32 if rows["label"].str.len().max() > LONGEST_LABEL else 0.2
    return float(0.6 + line * (len(rows) + 1.3 * rows["group"].nunique()))


def generations(figure: Figure, rows: pd.DataFrame) -> None:
    """Draw each generation's effect around their average and its interval."""
    axes = figure.subplots()
    averages = rows[rows["estimate"] == "average"]
    single = rows[rows["estimate"].str.startswith("generation")]
    effects = single["mean_bps"].to_numpy().reshape(len(averages), -1)
    lines = zip(
        _effect_axes(axes, averages, "calibrated"),
        averages.to_dict("records"),
        effects,
        strict=True,
    )
    for y, row, each in lines:
        colour = PALETTE[row["shade"] % len(PALETTE)]
        axes.plot(
            [row["calibrated_low_bps"], row["calibrated_high_bps"]], [y, y], color=colour, lw=1.2
        )
        axes.plot(row["mean_bps"], y, "D", color=colour, ms=5)
        axes.plot(each, np.full(len(each), y - 0.27), "o", color=INK, mfc="none", ms=3.2, mew=0.7)


def effect_matrix(figure: Figure, rows: pd.DataFrame) -> None:
    """Draw the effects as a heat map of efforts by conditions."""
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("effect", [PALETTE[1], "#f7f7f7", PALETTE[0]])
    limit = float(np.fmax(rows["mean_bps"].abs().max(), 1.0))
    levels = rows[["model", "effort", "baseline"]].drop_duplicates()
    conditions, samples = list(rows["condition"].unique()), list(rows["sample"].unique())
    panels = figure.subplots(1, len(samples), sharey=True, squeeze=False)[0]
    for axes, sample in zip(panels, samples, strict=True):
        cells = rows[rows["sample"] == sample].pivot(
            index=list(levels), columns="condition", values="mean_bps"
        )
        grid = cells.loc[pd.MultiIndex.from_frame(levels), conditions].to_numpy()
        axes.pcolormesh(grid, cmap=colours, vmin=-limit, vmax=limit, edgecolors="white", lw=1.5)
        for (y, x), value in np.ndenumerate(grid):
            ink = "white" if abs(value) > 0.65 * limit else INK
            text = number(value, 1, signed=True)
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=ink)
        axes.set_title(sample.capitalize())
        axes.set_xticks(np.arange(len(conditions)) + 0.5, conditions)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    names = [f"{_short(m)}: {e} \N{MINUS SIGN} {b}" for m, e, b in levels.itertuples(index=False)]
    panels[0].set_yticks(np.arange(len(levels)) + 0.5, names)
    panels[0].set_ylim(len(levels), 0)


def cumulative_returns(figure: Figure, daily: pd.DataFrame) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    models, conditions = list(daily["model"].unique()), list(daily["condition"].unique())
    panels = figure.subplots(len(models), len(conditions), sharex=True, sharey="row", squeeze=False)
    for (model, condition), arms in daily.groupby(["model", "condition"], sort=False):
        axes = panels[models.index(model), conditions.index(condition)]
        lines = {}
        for level, (effort, path) in enumerate(arms.groupby("effort", sort=False)):
            growth = 100 * (np.cumprod(1 + path["net_bps"].to_numpy() / 1e4) - 1)
            colour = PALETTE[(level - 1) % len(PALETTE)] if level else "#8a8a8a"
            dashes = DASHES[max(level - 1, 0) % len(DASHES)]
            dates = path["return_date"].to_numpy()
            (lines[effort],) = axes.plot(dates, growth, color=colour, ls=dashes, lw=1)
        axes.axhline(0, color=FAINT, lw=0.7, zorder=0)
        axes.set_title(f"{_short(str(model), 18)}, {condition}", size=8.5)
        axes.locator_params(axis="y", nbins=5)
        axes.margins(x=0)
        if condition == conditions[0]:
            axes.set_ylabel("Return (%)")
        if condition == conditions[-1]:
            place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "handlelength": 1.6}
            axes.legend(lines.values(), map(str, lines), **place)
    ticks = AutoDateLocator(minticks=2, maxticks=5 if len(conditions) > 1 else 9)
    figure.align_ylabels()
    panels[0, 0].xaxis.set_major_locator(ticks)
    panels[0, 0].xaxis.set_major_formatter(ConciseDateFormatter(ticks, show_offset=False))
    first, last = daily["return_date"].min(), daily["return_date"].max()
    figure.supxlabel(f"Return dates, {first:%Y-%m-%d} to {last:%Y-%m-%d}", size=8.5)


def pipeline(figure: Figure, stages: Sequence[tuple[str, str]]) -> None:
    """Draw the design as a row of boxes. The second is the treatment, and stands out."""
    axes = figure.subplots()
    axes.set(xlim=(-0.45, len(stages) - 0.55), ylim=(-0.02, 1.02))
    axes.set_axis_off()
    for x, (title, detail) in enumerate(stages):
        face, edge = ("#e9f0f7", PALETTE[0]) if x == 1 else ("white", MUTED)
        axes.bar(x, 1, width=0.87, color=face, edgecolor=edge, lw=0.7)
        axes.text(x, 0.82, title, ha="center", va="center", weight="bold", size=8)
        axes.text(x, 0.37, detail, ha="center", va="center", size=7.2, linespacing=1.25)
    axes.plot(np.arange(len(stages) - 1) + 0.5, [0.5] * (len(stages) - 1), ">", color=MUTED, ms=4)


def _effect_axes(axes: Axes, rows: pd.DataFrame, ends: str) -> list[float]:
    """Label a line for each row under its group's name, with its figures at the right."""
    places: list[float] = []
    y, previous = 0.0, None
    margin = axes.get_yaxis_transform()
    for row in rows.to_dict("records"):
        if row["group"] != previous:
            previous, y = row["group"], y + 1.3
            axes.text(-0.01, y, _short(previous), transform=margin, weight="bold", **RIGHT)
        y += 1
        places.append(y)
        label = row["label"]
        if len(label) > LONGEST_LABEL:
            halves = label.split(f" {MINUS} ", 1)
            label = f"\n{MINUS} ".join(_short(half, LONGEST_LABEL) for half in halves)
        axes.text(-0.01, y, label, transform=margin, **RIGHT)
        bounds = interval(row[f"{ends}_low_bps"], row[f"{ends}_high_bps"], 1)
        axes.text(1.11, y, number(row["mean_bps"], 1, signed=True), transform=margin, **RIGHT)
        bounds = bounds if pd.isna(row["reason"]) else "not tested"
        axes.text(1.13, y, bounds, transform=margin, va="center", color=MUTED)
    axes.axvline(0, color=INK, lw=0.7, zorder=1)
    axes.set(ylim=(y + 0.8, 0.7), yticks=[], xlabel=EFFECT_AXIS)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return places


def _short(name: str, most: int = 28) -> str:
    """Cut the middle out of a long name, which would squeeze the plot out of its figure."""
    half = most // 2
    return name if len(name) <= most else f"{name[:half]}\N{HORIZONTAL ELLIPSIS}{name[1 - half :]}"


def paths(figure: Figure, net_bps: dict[str, pd.Series]) -> None:
    axes = figure.subplots()
    for at, (name, net) in enumerate(net_bps.items()):
        dashes, colour = divmod(at, len(PALETTE))
        grown = 100 * ((1 + net / 1e4).cumprod() - 1)
        style = DASHES[dashes % len(DASHES)]
        axes.plot(net.index, grown, color=PALETTE[colour], ls=style, lw=1.1, label=name)
    axes.axhline(0, color=INK, lw=0.7, zorder=1)
    axes.set_ylabel("Cumulative net return (%)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

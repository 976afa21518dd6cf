"""The paper's four figures, and two more for dispersion and P&L. Each shows one horizon."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from effortlab_analysis.report.cells import interval, number
from effortlab_analysis.report.document import Figure
from effortlab_analysis.report.style import DASHES, INK, MARKERS, MUTED, PALETTE, legend
from effortlab_analysis.walk_forward.baselines import BASELINES
from effortlab_analysis.walk_forward.data import CLOSE, NEXT_OPEN, Arm
from effortlab_analysis.walk_forward.hypotheses import NAMES_A_STEP
from effortlab_analysis.walk_forward.results import Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas


VARIANTS = {"": "Raw scores", "_cal": "Calibrated", "_cal_blend": "Blended with ridge"}
TRADES = {CLOSE: "Traded at the close", NEXT_OPEN: "Traded at the next open"}
LOSS_LABEL = "Ranking loss (1 \N{MINUS SIGN} IC)"
PANELS_A_ROW = 3
PANEL_INCHES = 2.7


def ranking_figures(results: Results) -> list[Figure]:
    return _each_horizon(
        results,
        _all_forecasters,
        "ranking_loss",
        "Ranking loss against universe size",
        "Lower is better, and guessing scores 1 (the dotted line). Bars are 95% intervals. The "
        "baselines are the same in each panel. This is the paper's figure 1.",
    )


def pair_figures(results: Results) -> list[Figure]:
    if not (pairs := results.study.pairs):
        return []
    return _each_horizon(
        results,
        _pairs,
        "direct_and_thinking",
        "Direct and thinking models side by side",
        "U is the number of stocks ranked. Lower is better, and guessing scores 1 (the dotted "
        "line). Bars are 95% intervals. This is the paper's figure 2.",
        _height(len(pairs)),
    )


def complexity_figures(results: Results) -> list[Figure]:
    figures = pair_figures(results)[1:]
    figures += _each_horizon(
        results,
        _heatmap,
        "budget_heatmap",
        "Ranking loss by universe size and thinking budget",
        "Blue is better than guessing and orange worse. B is a budget in tokens; an arm without "
        "one shows its effort level. This is the paper's figure 3.",
        1.3 + 0.35 * len(results.study.settings.universes),
    )
    if not results.slopes.empty:
        figures += _each_horizon(
            results,
            _slopes,
            "loss_slope",
            "The slope of ranking loss against universe size",
            f"The fitted line's rise for {NAMES_A_STEP} more names, with its 95% interval. A "
            "rising line means worse ranks in larger universes. This is the paper's figure 4.",
            _height(len(_sloped(results))),
        )
    return figures


def dispersion_figures(results: Results) -> list[Figure]:
    return _each_horizon(
        results,
        _dispersion,
        "dispersion",
        "Dispersion of raw scores, date by date",
        "The standard deviation of each date's scores in the largest universe. Failed tasks "
        "leave gaps.",
        3.0,
    )


def pnl_figures(results: Results) -> list[Figure]:
    return _each_horizon(
        results,
        _pnl,
        "cumulative_pnl",
        "Cumulative net P&L",
        "Daily P&L after costs, summed, for the baselines and calibrated models in the largest "
        "universe. A gap between the panels is what trading at the close adds.",
    )


def _each_horizon(
    results: Results,
    draw: Callable[[Results, int, Canvas], None],
    name: str,
    title: str,
    how_to_read: str,
    height: float = 3.5,
) -> list[Figure]:
    return [
        Figure(
            f"{name}_k{horizon}",
            f"{title}, {horizon}-day horizon",
            how_to_read,
            partial(draw, results, horizon),
            height,
        )
        for horizon in results.study.settings.horizons
    ]


def _all_forecasters(results: Results, horizon: int, canvas: Canvas) -> None:
    panels = _panels(canvas, len(VARIANTS))
    for axes, (variant, title) in zip(panels, VARIANTS.items(), strict=True):
        names = [*BASELINES, *(arm.name + variant for arm in results.study.arms)]
        _losses(axes, results, horizon, names, variant)
        axes.set_title(title)
    legend(canvas, panels[:1])


def _pairs(results: Results, horizon: int, canvas: Canvas) -> None:
    pairs = results.study.pairs
    for axes, (thinking, direct) in zip(_panels(canvas, len(pairs)), pairs, strict=True):
        _losses(axes, results, horizon, [direct.name, thinking.name])
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.2)


def _heatmap(results: Results, horizon: int, canvas: Canvas) -> None:
    arms = results.study.arms
    losses = np.array([_rows(results.ranking, horizon, arm.name)["ranking_loss"] for arm in arms]).T
    reach = max(np.abs(losses - 1).max(), 0.05)
    from matplotlib.colors import LinearSegmentedColormap

    colours = LinearSegmentedColormap.from_list("loss", [PALETTE[0], "white", PALETTE[1]])
    axes = canvas.subplots()
    mesh = axes.pcolormesh(losses, cmap=colours, vmin=1 - reach, vmax=1 + reach, ec="white")
    for (row, column), loss in np.ndenumerate(losses):
        ink = "white" if abs(loss - 1) > 0.65 * reach else INK
        axes.text(column + 0.5, row + 0.5, number(loss, 3), ha="center", va="center", color=ink)
    budgets = [arm.effort if arm.budget is None else f"B = {arm.budget:,}" for arm in arms]
    labels = [f"{arm.model}\n{budget}" for arm, budget in zip(arms, budgets, strict=True)]
    axes.set_xticks(np.arange(len(arms)) + 0.5, labels)
    axes.set_yticks(np.arange(len(losses)) + 0.5, map(str, results.study.settings.universes))
    axes.set_ylabel("Universe size U")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    canvas.colorbar(mesh, label=LOSS_LABEL).outline.set_visible(False)


def _slopes(results: Results, horizon: int, canvas: Canvas) -> None:
    arms = _sloped(results)
    for axes, arm in zip(_panels(canvas, len(arms)), arms, strict=True):
        _losses(axes, results, horizon, [arm.name], to_scale=True)
        rows = _rows(results.ranking, horizon, arm.name)
        slope = _rows(results.slopes, horizon, arm.name).iloc[0]
        steps = (rows["universe"] - rows["universe"].mean()) / NAMES_A_STEP
        axes.plot(rows["universe"], rows["ranking_loss"].mean() + slope["slope"] * steps, color=INK)
        bounds = interval(slope["ci_low"], slope["ci_high"], 3)
        axes.set_title(f"{arm.name}\n{number(slope['slope'], 3, signed=True)} {bounds}")


def _dispersion(results: Results, horizon: int, canvas: Canvas) -> None:
    axes = canvas.subplots()
    spread = 1e4 * results.largest(horizon).dispersion
    for arm in results.study.arms:
        colour, _, _ = _look(results, arm.name)
        marker = "o" if len(spread) < 30 else ""
        axes.plot(spread[arm.name], color=colour, linewidth=0.6, marker=marker, label=arm.name)
    axes.set_ylabel("Standard deviation of scores (bps)")
    axes.set_ylim(bottom=0)
    _date_axis(axes)
    legend(canvas, [axes])


def _pnl(results: Results, horizon: int, canvas: Canvas) -> None:
    names = [*BASELINES, *(f"{arm.name}_cal" for arm in results.study.arms)]
    books = [
        b for b in results.books if b.cell is results.largest(horizon) and b.forecaster in names
    ]
    timings = list(books[0].daily)
    panels = canvas.subplots(1, len(timings), sharey=True, squeeze=False)[0]
    for axes, trade_at in zip(panels, timings, strict=True):
        for book, name in zip(books, _plain_names(results), strict=True):
            colour, _, dashes = _look(results, name)
            days = book.daily[trade_at]
            total = days["net_bps"].cumsum() / 100
            axes.plot(days["return_date"], total, color=colour, ls=dashes, label=book.forecaster)
        axes.axhline(0, color=MUTED, linewidth=0.6)
        axes.set_title(TRADES[trade_at])
        _date_axis(axes)
    panels[0].set_ylabel("Net P&L (% of one leg)")
    legend(canvas, panels[:1])


def _losses(
    axes: Axes,
    results: Results,
    horizon: int,
    names: Sequence[str],
    variant: str = "",
    *,
    to_scale: bool = False,
) -> None:
    """Forecasters are nudged apart so that their bars show. Points to scale are not joined."""
    sizes = results.study.settings.universes
    places = np.array(sizes if to_scale else range(len(sizes)))
    nudge = 0.6 / max(len(names), 4)
    for position, name in enumerate(names):
        rows = _rows(results.ranking, horizon, name)
        colour, marker, dashes = _look(
            results, name if name in BASELINES else name.removesuffix(variant)
        )
        axes.errorbar(
            places + nudge * (position - (len(names) - 1) / 2),
            rows["ranking_loss"],
            yerr=(rows["ci_high"] - rows["ci_low"]) / 2,
            color=colour,
            marker=marker,
            markersize=3.5,
            linestyle="none" if to_scale else dashes,
            linewidth=1,
            elinewidth=0.6,
            label=name,
        )
    axes.axhline(1, color=MUTED, linewidth=0.7, linestyle=":")
    axes.set_xticks(places, map(str, sizes))
    axes.set_xlabel("Universe size U")


def _panels(canvas: Canvas, count: int) -> list[Axes]:
    shape = math.ceil(count / PANELS_A_ROW), min(count, PANELS_A_ROW)
    grid = canvas.subplots(*shape, sharey=True, squeeze=False)
    for axes in grid[:, 0]:
        axes.set_ylabel(LOSS_LABEL)
    for spare in grid.ravel()[count:]:
        spare.remove()
    return list(grid.ravel()[:count])


def _height(panels: int) -> float:
    return PANEL_INCHES * math.ceil(panels / PANELS_A_ROW)


def _sloped(results: Results) -> Sequence[Arm]:
    return [arm for arm in results.study.arms if arm.thinks] or results.study.arms


def _plain_names(results: Results) -> list[str]:
    return [*BASELINES, *(arm.name for arm in results.study.arms)]


def _look(results: Results, name: str) -> tuple[str, str, str]:
    """A forecaster's colour, marker and dashes, the same in every figure. Baselines are grey."""
    position = _plain_names(results).index(name)
    marker = MARKERS[position % len(MARKERS)]
    if name in BASELINES:
        return (INK, "#9a9a9a")[position], marker, "--"
    lap, colour = divmod(position - len(BASELINES), len(PALETTE) - 1)
    return PALETTE[colour], marker, DASHES[lap % len(DASHES)]


def _rows(table: pd.DataFrame, horizon: int, name: str) -> pd.DataFrame:
    return table[(table["horizon"] == horizon) & (table["forecaster"] == name)]


def _date_axis(axes: Axes) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axes.grid(axis="y")

"""A comparison's figures. Each model keeps one colour and one marker."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from effortlab_analysis.report.document import Figure
from effortlab_analysis.report.style import DASHES, FAINT, INK, MARKERS, MUTED, PALETTE

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

_LABEL_SIZE = 7.5
_RISES = [side * rise for rise in range(7, 100, 10) for side in (1, -1)]
"""How far above its point a name may go, in points, the nearest first."""


def frontier(scores: pd.DataFrame) -> Figure | None:
    """Plot each arm's score against its price."""
    priced = scores[scores["usd_per_1000"].notna()]
    if len(priced) < 2:
        return None

    def draw(canvas: matplotlib.figure.Figure) -> None:
        axes, prices = canvas.subplots(), priced["usd_per_1000"]
        if "frontier" in priced:
            edge = priced[priced["frontier"]].sort_values("usd_per_1000")
            axes.step(edge["usd_per_1000"], 100 * edge["score"], where="post", color=FAINT, lw=3)
        if prices.max() > 5 * prices.min() > 0:
            axes.set_xscale("log")
            _mark_steps(axes)
            axes.xaxis.set_minor_formatter("${x:g}")
        axes.xaxis.set_major_formatter("${x:g}")
        axes.set_xlabel("Dollars for 1,000 answers")
        _points(axes, scores, "usd_per_1000")

    note = "Bars are 95% intervals. The grey line joins the arms that none beats on both counts."
    if "frontier" not in priced:
        note = "Each score is for the rows that the arm ran, so it describes and does not rank."
    if scores["chosen"].any():
        note += " A ring marks the choice."
    return Figure("frontier", "Score against price", note, draw)


def reasoning(scores: pd.DataFrame) -> Figure | None:
    """Plot each arm's score against its reasoning tokens."""
    if len(scores) < 2 or not scores["reasoning_tokens"].max() > 0:
        return None

    def draw(canvas: matplotlib.figure.Figure) -> None:
        axes = canvas.subplots()
        for model, look in _looks(scores):
            for _, line in model.sort_values("reasoning_tokens").groupby("variant"):
                axes.plot(
                    line["reasoning_tokens"], 100 * line["score"], color=look["color"], lw=0.7
                )
        axes.set_xlabel("Mean reasoning tokens for an answer")
        _points(axes, scores, "reasoning_tokens")

    note = "A line joins the efforts of one model and prompt. Providers count tokens differently."
    return Figure("reasoning", "Score against reasoning", note, draw)


def race(rounds: pd.DataFrame, total: int) -> Figure:
    """Plot each arm's score after each round of a race over `total` rows."""

    def draw(canvas: matplotlib.figure.Figure) -> None:
        axes = canvas.subplots()
        for position, (arm, own) in enumerate(rounds.groupby("arm", sort=False)):
            colour, fate = PALETTE[position % len(PALETTE)], own["status"].iloc[-1]
            dashes = DASHES[position // len(PALETTE) % len(DASHES)]
            x, y = own["rows"].to_numpy(), 100 * own["score"].to_numpy()
            marker = {"dropped": "X", "winner": "*"}.get(fate, "o")
            axes.plot(x, y, color=colour, ls=dashes, lw=2 if fate == "winner" else 1)
            size = 11 if fate == "winner" else 6
            axes.plot(x[-1], y[-1], marker, color=colour, ms=size, label=f"{arm}: {fate}")
        axes.axvline(total, color=MUTED, lw=0.6, ls=":")
        axes.set(xscale="log", xlabel="Rows answered", ylabel="Score so far (%)")
        _mark_steps(axes)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_formatter("{x:,.0f}")
        axes.grid(axis="y")
        canvas.legend(loc="outside right upper")

    note = "Each line ends where its arm stopped being asked. The dotted line is the whole table."
    return Figure("race", "The race", note, draw)


def _mark_steps(axes: Axes) -> None:
    """Put ticks at 2 and 5 as well, since a log axis may span less than one power of ten."""
    from matplotlib.ticker import LogLocator

    axes.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
    axes.tick_params("x", which="both", length=3, pad=3)


def _looks(scores: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    for position, (_, model) in enumerate(scores.groupby("model", sort=False)):
        colour, marker = PALETTE[position % len(PALETTE)], MARKERS[position % len(MARKERS)]
        yield model, {"color": colour, "marker": marker}


def _points(axes: Axes, scores: pd.DataFrame, x: str) -> None:
    for model, look in _looks(scores):
        axes.plot(model[x], 100 * model["score"], ls="", **look)
        axes.vlines(model[x], 100 * model["ci_low"], 100 * model["ci_high"], look["color"], lw=0.8)
    chosen = scores[scores["chosen"]]
    axes.plot(chosen[x], 100 * chosen["score"], "o", ms=12, mfc="none", mec=INK)
    axes.margins(0.14)
    axes.set_ylabel("Score (%)")
    axes.grid(axis="y")
    _label(axes, scores[scores[x].notna()].sort_values("score"), x)


def _label(axes: Axes, scores: pd.DataFrame, x: str) -> None:
    """Write each arm's name at the nearest place that is clear of the points and other names."""
    axes.autoscale_view()
    canvas = axes.get_figure(root=True)
    assert canvas
    canvas.draw_without_rendering()  # Distances are known only once the axes are laid out.
    points, to_points = np.column_stack([scores[x], 100 * scores["score"]]), 72 / axes.figure.dpi
    spots = axes.transData.transform(points) * to_points
    frame = np.array(axes.bbox.extents) * to_points
    taken = [np.concatenate([spot - 5, spot + 5]) for spot in spots]
    for name, point, spot in zip(scores["arm"], points, spots, strict=True):
        width = _LABEL_SIZE * 0.56 * len(name)
        boxes = np.tile(spot, 2) + [
            (left, rise - 4.5, left + width, rise + 4.5)
            for rise in _RISES
            for left in (8, -8 - width)
        ]
        others = np.array(taken)[:, None]
        covers = (boxes[:, :2] < others[..., 2:]) & (others[..., :2] < boxes[:, 2:])
        outside = (boxes[:, :2] < frame[:2]) | (boxes[:, 2:] > frame[2:])
        best = int((covers.all(axis=2).sum(axis=0) + outside.any(axis=1)).argmin())
        taken.append(boxes[best])
        rise, on_left = _RISES[best // 2], best % 2
        line = {"arrowstyle": "-", "lw": 0.5, "relpos": (on_left, 0.5), "shrinkA": 0, "shrinkB": 2}
        is_crowded = abs(rise) > _RISES[0] or (np.hypot(*(spots - spot).T) < 16).sum() > 1
        axes.annotate(
            name,
            point,
            (-8 if on_left else 8, rise),
            textcoords="offset points",
            size=_LABEL_SIZE,
            ha="right" if on_left else "left",
            va="center",
            arrowprops=line if is_crowded else None,
        ).set_in_layout(False)

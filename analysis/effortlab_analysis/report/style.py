"""One look for every figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK = "#1c1c1c"
MUTED = "#6b6b6b"
FAINT = "#d9d9d9"
WARNING = "#9a3412"
# Told apart with any common colour blindness; markers and dashes carry them through greyscale.
PALETTE = ("#1f4e79", "#c8641b", "#2a8a72", "#a8527f", "#5ba3d0", "#8c7a1f", "#555555")
MARKERS = ("o", "s", "D", "^", "v", "P", "X")
DASHES = ("-", "--", "-.", ":")

WIDTH_INCHES = 7.0

SETTINGS: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8.5,
    "text.color": INK,
    # Model names are the user's text, in which a dollar sign must stay a dollar sign.
    "text.parse_math": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}


def legend(figure: Figure, panels: Sequence[Axes]) -> None:
    """Draw one legend for all the panels, above them."""
    entries: dict[str, Any] = {}
    for axes in panels:
        handles, names = axes.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
    across = len(entries) if len(entries) <= 5 else 4
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)

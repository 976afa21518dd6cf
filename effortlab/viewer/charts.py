"""Line charts, laid out in percentages so that one drawing fits any width."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    lines: dict[str, list[Point]]
    """From 0 to 100, rightward and downward."""
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    links: list[tuple[float, float, str, str]]
    """Upright strips to click: left edge, width, label and address."""


def line_chart(
    title: str,
    lines: Mapping[str, Sequence[Point]],
    x_label: Callable[[float], str],
    y_format: str = "{:,.10g}",
    link: Callable[[float], str] | None = None,
    *,
    from_zero: bool = True,
) -> Chart:
    xs = sorted({x for points in lines.values() for x, _ in points}) or [0.0]
    ys = [y for points in lines.values() for _, y in points] + [0.0] * from_zero or [0.0]
    ticks = _ticks(min(ys), max(ys))

    def across(x: float) -> float:
        return round(100 * (x - xs[0]) / (xs[-1] - xs[0]), 2) if xs[1:] else 50

    def down(y: float) -> float:
        return round(100 * (ticks[-1] - y) / (ticks[-1] - ticks[0]), 2)

    edges = [0, *((across(a) + across(b)) / 2 for a, b in itertools.pairwise(xs)), 100]
    return Chart(
        title,
        {name: [(across(x), down(y)) for x, y in points] for name, points in lines.items()},
        [(across(x), x_label(x)) for x in dict.fromkeys((xs[0], xs[-1]))],
        [(down(y), y_format.format(y)) for y in ticks],
        [
            (left, right - left, x_label(x), link(x))
            for x, (left, right) in zip(xs, itertools.pairwise(edges), strict=True)
            if link
        ],
    )


def _ticks(low: float, high: float) -> list[float]:
    """Round values that span the range in about three steps."""
    high = high if high > low else low + 1
    unit = 10.0 ** math.floor(math.log10((high - low) / 3))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= (high - low) / 3.5)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]

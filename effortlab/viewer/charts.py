"""Line charts, laid out in percentages so that one drawing fits any width."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Values = Sequence[float | None]
"""One for each place along the chart. A line has a gap where it is None."""

_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DAY_SECONDS = 86400


@dataclass(frozen=True, slots=True)
class Axis:
    """The horizontal axis. With no `label` it is of Unix times, which the browser puts in words."""

    low: float
    high: float
    ticks: Sequence[float]
    label: Callable[[float], str] | None = None

    @classmethod
    def of_time(cls, first: float, last: float) -> "Axis":
        least = (last - first) / 5
        days = _DAY_SECONDS * math.ceil(least / _DAY_SECONDS)
        step = next((step for step in _TIME_STEPS if step >= least), days)
        ticks = range(step * math.ceil(first / step), math.floor(last) + 1, step)
        return cls(first, last, ticks or [first])

    @classmethod
    def over(cls, places: Sequence[float], label: Callable[[float], str]) -> "Axis":
        """From the first of these ascending places to the last, with ticks at a few of them."""
        low, high = places[0], places[-1]
        ticks = [low]
        for place in places[1:]:
            if min(place - ticks[-1], high - place) >= (high - low) / 5 or place == high:
                ticks.append(place)
        return cls(low, high, ticks, label)

    def share(self, x: float) -> float:
        span = self.high - self.low
        return round(100 * (x - self.low) / span, 2) if span else 50


@dataclass(frozen=True, slots=True)
class Strip:
    """The upright band round one place, which gives its values when the pointer is over it."""

    left: float
    width: float
    x: float
    values: str
    """Each line's, between bars."""
    link: str | None


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    axis: Axis
    lines: dict[str, str]
    """SVG paths, from 0 to 100 rightward and downward."""
    y_ticks: list[tuple[float, str]]
    strips: list[Strip]


def line_chart(
    title: str,
    axis: Axis,
    places: Sequence[float],
    lines: Mapping[str, Values],
    y_format: str = "{}",
    link: Callable[[float], str] | None = None,
    *,
    from_zero: bool = True,
) -> Chart:
    """Lay out `lines`. `y_format` puts a unit round a number."""
    ys = [y for values in lines.values() for y in values if y is not None] + [0.0] * from_zero
    ticks = _ticks(min(ys, default=0), max(ys, default=0))
    xs = [axis.share(place) for place in places]

    def down(y: float) -> float:
        return round(100 * (ticks[-1] - y) / (ticks[-1] - ticks[0]), 2)

    def path(values: Values) -> str:
        runs = itertools.groupby(zip(xs, values, strict=True), lambda point: point[1] is None)
        pieces = ([f"{x},{down(y)}" for x, y in run if y is not None] for _, run in runs)
        # A piece of no length still shows, as a dot.
        return " ".join(f"M{' '.join(piece)}h0" for piece in pieces if piece)

    def spelt(y: float | None) -> str:
        return "" if y is None else y_format.format(f"{float(f'{y:.4g}'):z,.10g}")

    edges = [0, *(round((a + b) / 2, 2) for a, b in itertools.pairwise(xs)), 100]
    strips = [
        Strip(
            edges[n],
            round(edges[n + 1] - edges[n], 2),
            place,
            "|".join(spelt(values[n]) for values in lines.values()),
            link(place) if link else None,
        )
        for n, place in enumerate(places)
    ]
    paths = {name: path(values) for name, values in lines.items()}
    return Chart(title, axis, paths, [(down(y), spelt(y)) for y in ticks], strips)


def _ticks(low: float, high: float) -> list[float]:
    """Round values that span the range in about three steps."""
    high = high if high > low else low + 1
    unit = 10.0 ** math.floor(math.log10((high - low) / 3))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size >= (high - low) / 3.5)
    return [step * n for n in range(math.floor(low / step), math.ceil(high / step) + 1)]

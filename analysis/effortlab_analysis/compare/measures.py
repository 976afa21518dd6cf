"""What arms are judged on: their mean score, or a metric of the classes such as macro-F1."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from effortlab_analysis.compare.estimates import Codes, Interval, difference, level
from effortlab_analysis.stats.means import Floats

Clusters = Callable[..., Codes | None]
"""Numbers the rows' clusters for a figure about the given arms, or gives None if they have none."""

METRIC_NAMES = {"macro_f1": "macro-F1", "balanced_accuracy": "balanced accuracy", "f1": "F1"}
# A class's figure is its hits over this mix of the rows that have it and the answers that name it.
_DENOMINATORS = {"recall": (1, 0), "precision": (0, 1), "f1": (0.5, 0.5)}
_DENOMINATORS |= {"balanced_accuracy": (1, 0), "macro_f1": (0.5, 0.5)}


def _no_clusters(*arms: int) -> None:
    return None


class Measure(Protocol):
    """Gives intervals for arms on the same rows. Arms are known by their positions."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of arms."""

    def level(self, arm: int) -> Interval: ...

    def difference(self, arm: int, base: int, margin: float, favour: int | None = None) -> Interval:
        """Test `arm` less `base`. The unreadable replies of the arm `favour` count as right."""

    def over_constant(self, arm: int, favour: bool = False) -> Interval:
        """Test `arm` less one that always gives the commonest label, with no margin."""

    def in_doubt(self, arm: int) -> bool:
        """Say whether it has unreadable replies that may be right."""

    def step(self, arm: int, base: int) -> float:
        """Give the pair's mean difference on the rows where it has one."""


@dataclass(frozen=True)
class MeanScore:
    """The mean of the rows' scores. Each array has a column for each arm."""

    scores: Floats
    clusters: Clusters = _no_clusters
    grades: Floats | None = None
    doubts: Floats | None = None
    """How much more each would score if its unreadable replies were right."""
    constant: Floats | float = 0.0
    """What always giving the commonest label scores on each row."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.scores.shape[0], self.scores.shape[1]

    def level(self, arm: int) -> Interval:
        grades = None if self.grades is None else self.grades[:, arm]
        return level(self.scores[:, arm], self.clusters(arm), grades)

    def difference(self, arm: int, base: int, margin: float, favour: int | None = None) -> Interval:
        grades = None if self.grades is None else self.grades[:, arm] - self.grades[:, base]
        paired = self._of(arm, favour == arm) - self._of(base, favour == base)
        return difference(paired, margin, self.clusters(arm, base), grades)

    def over_constant(self, arm: int, favour: bool = False) -> Interval:
        grades = None if self.grades is None else self.grades[:, arm] - self.constant
        return difference(self._of(arm, favour) - self.constant, 0, self.clusters(arm), grades)

    def in_doubt(self, arm: int) -> bool:
        return arm in self._doubted

    def step(self, arm: int, base: int) -> float:
        sizes = np.abs(self.scores[:, arm] - self.scores[:, base])
        return float(sizes[sizes > 0].mean()) if sizes.any() else 1.0

    @cached_property
    def _doubted(self) -> list[int]:
        return [] if self.doubts is None else np.flatnonzero(self.doubts.any(axis=0)).tolist()

    def _of(self, arm: int, favoured: bool) -> Floats:
        if favoured and self.doubts is not None:
            return self.scores[:, arm] + self.doubts[:, arm]
        return self.scores[:, arm]


class _Linear(NamedTuple):
    """A metric after imagined rows are added, and how much each row moves it."""

    value: float
    by_row: Floats
    by_hit: Floats
    """For each class, by an imagined row that is right."""
    by_miss: Floats


@dataclass(frozen=True)
class ClassMetric:
    """Precision, recall or F1 of one class, or the mean of such a figure over all classes.

    The error is the delta method's. Where a class has few rows that would collapse, so imagined
    hits and misses are added first, as in Agresti and Coull's interval, most of them to the
    rarest classes. An interval reaches out from both the plain and the adjusted figure.
    """

    kind: str
    truths: Codes
    """Each row's class."""
    said: NDArray[np.integer]
    """For each arm, row and generation, the class that was named, or -1."""
    only: int | None = None
    """The class of a metric that is about one."""
    clusters: Clusters = _no_clusters
    unreadable: NDArray[np.bool_] | None = field(default=None, repr=False)
    """Shaped as `said`."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.said.shape[1], self.said.shape[0]

    def level(self, arm: int) -> Interval:
        said = self.said[arm]
        imagined = 2 * self._shares(said)
        own = self._linear(said, imagined)
        added = float(imagined @ (own.by_hit**2 + own.by_miss**2))
        plain = self.value(said)
        found = _interval(plain, own.value, own.by_row, added, self.clusters(arm), 0)
        low = max(found.low, 0.0)
        if self.kind == "f1":
            # F1 is 2J / (1 + J) for a plain share J, so its interval leans further down.
            start = min(plain, own.value)
            share = max(start / (2 - start) - (start - low) * 2 / (2 - own.value) ** 2, 0.0)
            low = min(low, 2 * share / (1 + share))
        return Interval(plain, found.se, low, found.high)

    def difference(self, arm: int, base: int, margin: float, favour: int | None = None) -> Interval:
        first, second = self._of(arm, favour == arm), self._of(base, favour == base)
        return self._difference(first, second, margin, self.clusters(arm, base))

    def over_constant(self, arm: int, favour: bool = False) -> Interval:
        said = self._of(arm, favour)
        constant = np.full_like(said, self._rows_of_class.argmax())
        # Naming one class every time gives it full recall, so that is no test.
        measure = self
        if self.kind == "recall":
            measure = ClassMetric("balanced_accuracy", self.truths, self.said)
        return measure._difference(said, constant, 0, self.clusters(arm))

    def in_doubt(self, arm: int) -> bool:
        return self.unreadable is not None and bool(self.unreadable[arm].any())

    def step(self, arm: int, base: int) -> float:
        return 1.0

    def value(self, said: NDArray[np.integer]) -> float:
        """Compute the metric of one arm's answers. A class that is never named has precision 0."""
        hits, sizes = self._counts(said)
        return float(self._weights @ (hits / np.where(sizes > 0, sizes, 1)))

    def _difference(
        self,
        first: NDArray[np.integer],
        second: NDArray[np.integer],
        margin: float,
        clusters: Codes | None,
    ) -> Interval:
        # One imagined row on which only the first arm is right, and one for the second.
        imagined = (self._shares(first) + self._shares(second)) / 2
        a, b = self._linear(first, imagined), self._linear(second, imagined)
        added = float(imagined @ ((a.by_hit - b.by_miss) ** 2 + (a.by_miss - b.by_hit) ** 2))
        plain = self.value(first) - self.value(second)
        return _interval(plain, a.value - b.value, a.by_row - b.by_row, added, clusters, margin)

    def _of(self, arm: int, favoured: bool) -> NDArray[np.integer]:
        if favoured and self.unreadable is not None:
            return np.where(self.unreadable[arm], self.truths[:, None], self.said[arm])
        return np.asarray(self.said[arm])

    @cached_property
    def _rows_of_class(self) -> Codes:
        classes = max(self.truths.max(), self.said.max(), self.only or 0) + 1
        return np.bincount(self.truths, minlength=classes)

    @cached_property
    def _weights(self) -> Floats:
        """Each class's share in the metric."""
        rows = self._rows_of_class
        counts = rows > 0 if self.only is None else np.arange(len(rows)) == self.only
        return np.asarray(counts / counts.sum())

    def _counts(self, said: NDArray[np.integer]) -> tuple[Floats, Floats]:
        rows, (of_truths, of_answers) = self._rows_of_class, _DENOMINATORS[self.kind]
        named = np.bincount(said.ravel() + 1, minlength=len(rows) + 1)[1:] / said.shape[1]
        hits = np.bincount(said[said == self.truths[:, None]], minlength=len(rows)) / said.shape[1]
        return hits, of_truths * rows + of_answers * named

    def _shares(self, said: NDArray[np.integer]) -> Floats:
        """Share out the imagined rows, by how much of the variance each class could bring."""
        variances = self._weights / (self._counts(said)[1] + 1)
        return np.asarray(variances / variances.sum())

    def _linear(self, said: NDArray[np.integer], imagined: Floats) -> _Linear:
        of_truths, of_answers = _DENOMINATORS[self.kind]
        miss = max(of_truths, of_answers)
        hits, sizes = self._counts(said)
        sizes = np.maximum(sizes + (1 + miss) * imagined, 1e-9)
        ratios, slopes = (hits + imagined) / sizes, self._weights / sizes
        right = (said == self.truths[:, None]).mean(axis=1)
        by_row = slopes[self.truths] * (right - of_truths * ratios[self.truths])
        by_row -= of_answers * np.append(slopes * ratios, 0)[said].mean(axis=1)
        value = float(self._weights @ ratios)
        return _Linear(value, by_row, slopes * (1 - ratios), -slopes * ratios * miss)


def _interval(
    plain: float,
    adjusted: float,
    by_row: Floats,
    added: float,
    clusters: Codes | None,
    margin: float,
) -> Interval:
    sums = by_row if clusters is None else np.bincount(clusters, by_row)
    if (df := len(sums) - 1) < 1:
        return Interval(plain)
    se = math.sqrt((sums @ sums + added) * (df + 1) / df)
    low, high, reach = min(plain, adjusted), max(plain, adjusted), float(stdtrit(df, 0.975)) * se
    p = min(2 * float(stdtr(df, min(-low, high) / se)), 1.0)
    one_sided = (float(stdtr(df, -room / se)) for room in (low + margin, margin - high))
    return Interval(plain, se, max(low - reach, -1.0), min(high + reach, 1.0), p, *one_sided)

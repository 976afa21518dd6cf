"""Which arm to pay for, when every arm answered the same rows."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from effortlab_analysis.compare.estimates import Codes, Interval, difference, level
from effortlab_analysis.compare.race import ALPHA, cheapest
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.multiple import holm

POWER = 0.8
_CONTINUITY = 1.5
"""What the exact test needs beyond the normal approximation, in differing rows."""


@dataclass(frozen=True, slots=True)
class Choice:
    """The tests of every pair of arms, and the arm that they pick. Arms are positions."""

    rows: int
    margin: float
    levels: tuple[Interval, ...]
    pairs: Mapping[tuple[int, int], Interval]
    """For each (arm, baseline), where the baseline is the earlier of the two."""
    decisions: Mapping[tuple[int, int], str]
    p_holm: Floats
    p_equivalent_holm: Floats
    best: int
    """The arm with the highest score on these rows."""
    chosen: int | None
    """The cheapest arm that is shown to be within the margin of every other."""
    undecided: tuple[int, ...]
    """Arms that would be chosen, if only they were shown to be within the margin."""
    steps: Mapping[tuple[int, int], float]
    """Each pair's mean difference on the rows where it has one: 1 for right-or-wrong scores."""

    def gap(self, arm: int, other: int) -> Interval:
        """The mean, error and interval of `arm` less `other`."""
        if arm > other:
            return self.pairs[arm, other]
        pair = self.pairs[other, arm]
        return Interval(-pair.mean, pair.se, -pair.high, -pair.low)

    def variance(self, arm: int, other: int) -> float:
        """Estimate the variance of one row's difference, allowing for one rare row unseen."""
        return self.rows * self.gap(arm, other).se ** 2 + 1 / self.rows

    def rows_to_detect(self, gap: float, arm: int, other: int, one_sided_alpha: float) -> float:
        """Estimate how many rows would show a true difference of `gap` four times in five.

        However alike the arms were here, a true gap needs rows that differ, and they vary.
        """
        if not gap > 0:
            return math.inf
        step = self.steps[max(arm, other), min(arm, other)]
        variance = max(self.variance(arm, other), gap * step)
        normal = (ndtri(1 - one_sided_alpha) + ndtri(POWER)) ** 2 * variance / gap**2
        return float(normal + _CONTINUITY * step / gap)

    def rows_to_settle(self, arm: int) -> float:
        """How many rows would show it within the margin, or behind, if the gap is as measured."""
        others = [other for other in range(len(self.levels)) if other != arm]
        leader = max(others, key=lambda other: self.levels[other].mean)
        behind = self.gap(leader, arm).mean
        within = self.rows_to_detect(self.margin - behind, arm, leader, ALPHA / len(self.levels))
        worse = self.rows_to_detect(behind, arm, leader, ALPHA / 2 / len(self.pairs))
        return min(within, worse)


def choose(
    scores: Floats,
    costs: Floats,
    margin: float,
    clusters: Codes | None = None,
    grades: Floats | None = None,
) -> Choice:
    """Test every pair of arms, and pick the cheapest that is shown to be good enough.

    `scores` and `grades` have a column for each arm, and `costs` each arm's mean.
    """
    arms = range(scores.shape[1])
    levels = tuple(
        level(scores[:, arm], clusters, None if grades is None else grades[:, arm]) for arm in arms
    )
    pairs = {
        (arm, base): difference(
            scores[:, arm] - scores[:, base],
            margin,
            clusters,
            None if grades is None else grades[:, arm] - grades[:, base],
        )
        for base, arm in itertools.combinations(arms, 2)
    }
    p_holm = holm([pair.p for pair in pairs.values()])
    p_equal = holm([max(pair.p_no_worse, pair.p_no_better) for pair in pairs.values()])
    decisions = {
        names: _decision(pair.mean, p, equal)
        for (names, pair), p, equal in zip(pairs.items(), p_holm, p_equal, strict=True)
    }
    # An arm must be no worse than each of the others, so its largest p-value speaks for it.
    p_no_worse = np.zeros((len(arms), len(arms)))
    behind = set()
    for ((arm, base), pair), p in zip(pairs.items(), p_holm, strict=True):
        p_no_worse[arm, base], p_no_worse[base, arm] = pair.p_no_worse, pair.p_no_better
        if p < ALPHA and abs(pair.mean) > margin / 2:
            behind.add(base if pair.mean > 0 else arm)
    within = [arm for arm, p in enumerate(holm(p_no_worse.max(axis=1))) if p < ALPHA]

    def score(arm: int) -> float:
        return levels[arm].mean

    chosen = cheapest(within, costs.item, score) if within else None
    undecided = tuple(
        arm
        for arm in arms
        if arm not in {*within, *behind} and (chosen is None or costs[arm] < costs[chosen])
    )
    tests = pairs, decisions, p_holm, p_equal
    steps = {(arm, base): _step(scores[:, arm] - scores[:, base]) for arm, base in pairs}
    best = max(arms, key=score)
    return Choice(len(scores), margin, levels, *tests, best, chosen, undecided, steps)


def _step(differences: Floats) -> float:
    sizes = np.abs(differences[differences != 0])
    return float(sizes.mean()) if len(sizes) else 1.0


def on_frontier(scores: Floats, costs: Floats) -> list[bool]:
    """Whether no other arm matches each on both score and cost while bettering one."""
    return [
        not math.isnan(cost)
        and not ((scores >= score) & (costs <= cost) & ((scores > score) | (costs < cost))).any()
        for score, cost in zip(scores, costs, strict=True)
    ]


def _decision(mean: float, p: float, p_equivalent: float) -> str:
    if p_equivalent < ALPHA:
        return "equivalent"
    if p < ALPHA:
        return "better" if mean > 0 else "worse"
    return "inconclusive"

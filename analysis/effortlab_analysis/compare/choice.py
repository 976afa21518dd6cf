"""Which arm to pay for, when every arm answered the same rows."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from effortlab_analysis.compare.estimates import Interval
from effortlab_analysis.compare.measures import Measure
from effortlab_analysis.compare.race import ALPHA, cheapest, price_rank
from effortlab_analysis.stats.means import Floats
from effortlab_analysis.stats.multiple import holm

Gate = Literal["pass", "fail", "undecided"]
"""Whether an arm is shown to be within the margin of every other, or shown not to be."""
Obstacle = Literal["unreadable", "constant", "price"]

POWER = 0.8
_CONTINUITY = 1.5
"""What the exact test needs beyond the normal approximation, in differing rows."""


@dataclass(frozen=True, slots=True)
class Decision:
    """The arm to pay for, or what stands in the way of naming one. Arms are positions."""

    chosen: int | None
    gates: tuple[Gate, ...]
    obstacle: Obstacle | None = None
    """Replies that cannot be read, no gain over a constant answer, or a price that is unknown."""
    candidate: int | None = None
    """The arm that the obstacle holds back."""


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
    decision: Decision
    undecided: tuple[int, ...]
    """Arms that would be chosen, if only they were shown to be within the margin."""
    steps: Mapping[tuple[int, int], float]
    """Each pair's mean difference on the rows where it has one: 1 for right-or-wrong scores."""
    no_gain: tuple[int, ...]
    """Arms that are not shown to beat always giving the commonest label."""
    second: int
    """The arm with the highest score after `best`."""

    @property
    def chosen(self) -> int | None:
        return self.decision.chosen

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
    measure: Measure, prices: Floats, margin: float, ties: Sequence[int] | None = None
) -> Choice:
    """Test every pair of arms, and pick the cheapest that is shown to be good enough.

    It must be within the margin of every other, and beat a constant answer, however the
    unreadable replies would have scored. `prices` has each arm's mean, and `ties` its rank.
    """
    arms = range(measure.shape[1])
    levels = tuple(map(measure.level, arms))
    ordered = [(arm, base) for base, arm in itertools.combinations(arms, 2)]
    pairs = {pair: measure.difference(*pair, margin) for pair in ordered}
    p_holm = holm([pair.p for pair in pairs.values()])
    p_equal = holm([max(pair.p_no_worse, pair.p_no_better) for pair in pairs.values()])
    decisions = {
        names: _decision(pair.mean, p, equal)
        for (names, pair), p, equal in zip(pairs.items(), p_holm, p_equal, strict=True)
    }

    def favouring(side: int) -> Mapping[tuple[int, int], Interval]:
        """Test each pair again with one side's unreadable replies as right."""
        doubted = (pair for pair in ordered if measure.in_doubt(pair[side]))
        return pairs | {pair: measure.difference(*pair, margin, pair[side]) for pair in doubted}

    for_arm, for_base = favouring(0), favouring(1)
    surely, as_read, possibly = (
        _within(len(arms), *tests)
        for tests in ((for_base, for_arm), (pairs, pairs), (for_arm, for_base))
    )
    gains = [measure.over_constant(arm) for arm in arms]
    useful = {arm for arm in arms if gains[arm].p_no_worse < ALPHA}
    maybe_useful = useful | {
        arm
        for arm in arms
        if measure.in_doubt(arm) and measure.over_constant(arm, True).p_no_worse < ALPHA
    }

    def pick(among: Iterable[int]) -> int | None:
        return cheapest(among, prices.item, lambda arm: levels[arm].mean, ties) if among else None

    def is_cheaper(arm: int, other: int | None) -> bool:
        return other is None or price_rank(prices[arm]) < price_rank(prices[other])

    best, *others = sorted(
        arms,
        key=lambda a: (
            -round(levels[a].mean, 12),
            price_rank(float(prices[a])),
            ties[a] if ties else a,
        ),
    )
    chosen, rival = pick(as_read & useful), pick(possibly & maybe_useful)
    obstacle: Obstacle | None = None
    if rival is not None and (chosen not in surely or is_cheaper(rival, chosen)):
        obstacle = "unreadable"
    elif not useful and not math.isnan(gains[best].p_no_worse):
        obstacle = "constant"
    elif chosen is not None and is_unpriced_beside(chosen, as_read & useful, prices):
        obstacle = "price"
    gates: list[Gate] = ["pass" if arm in surely & useful else "undecided" for arm in arms]
    for arm, other in itertools.permutations(arms, 2):
        if gates[arm] == "undecided" and levels[other].mean - levels[arm].mean > margin:
            beyond = measure.difference(other, arm, -margin, arm).p_no_worse
            gates[arm] = "fail" if beyond * (len(arms) - 1) < ALPHA else "undecided"
    candidate = best if chosen is None else chosen
    decision = Decision(None if obstacle else chosen, tuple(gates), obstacle, candidate)

    behind = {
        names[pair.mean > 0]
        for (names, pair), p in zip(pairs.items(), p_holm, strict=True)
        if p < ALPHA and abs(pair.mean) > margin / 2
    }
    undecided = tuple(
        arm
        for arm in arms
        if arm not in (as_read & useful) | behind
        and gains[arm].mean > 0
        and is_cheaper(arm, chosen)
    )
    tests = pairs, decisions, p_holm, p_equal
    steps = {pair: measure.step(*pair) for pair in pairs}
    no_gain = tuple(arm for arm in arms if arm not in useful)
    rows, second = measure.shape[0], next(iter(others), best)
    return Choice(rows, margin, levels, *tests, best, decision, undecided, steps, no_gain, second)


def is_unpriced_beside(arm: int, others: Iterable[int], prices: Floats) -> bool:
    """Say whether an arm has no price while another has, so that neither is known to cost less."""
    return math.isnan(prices[arm]) and not np.isnan(prices[list(others)]).all()


def _within(
    arms: int,
    as_arm: Mapping[tuple[int, int], Interval],
    as_base: Mapping[tuple[int, int], Interval],
) -> set[int]:
    """Find the arms that are shown to be no worse than any other, by their largest p-value."""
    p = np.zeros((arms, arms))
    for arm, base in as_arm:
        p[arm, base], p[base, arm] = as_arm[arm, base].p_no_worse, as_base[arm, base].p_no_better
    return set(np.flatnonzero(holm(p.max(axis=1)) < ALPHA).tolist())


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

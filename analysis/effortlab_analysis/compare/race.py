"""The race: which arms to ask next, and when the choice is settled.

With probability 1 - ALPHA, the winner is within the margin of the best score that the whole table
would show, and the best arm is never dropped. Each claim about a pair is a bet on rows drawn
without replacement (Waudby-Smith and Ramdas 2024), so it holds however often it is looked at.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from effortlab_analysis.stats.means import Floats

ALPHA = 0.05
FIRST_ROUND = 100

Status = Literal["racing", "resting", "dropped", "winner", "no better"]
"""An arm rests while it is known to be no better than the leader, and may be called back."""


@dataclass(frozen=True, slots=True)
class Standing:
    """The rows, score and status of each arm after one round."""

    rows: tuple[int, ...]
    scores: tuple[float, ...]
    status: tuple[Status, ...]


@dataclass(frozen=True, slots=True)
class Race:
    """The rounds that are finished, the rows that are due, and the winner if there is one."""

    history: tuple[Standing, ...]
    rows: tuple[int, ...]
    """How many of the first rows each arm needs, the unfinished round included."""
    winner: int | None
    is_blocked: bool = False
    """More rows would not settle it, since too many answers are unreadable or ungraded."""

    @property
    def status(self) -> tuple[Status, ...]:
        racing: Status = "racing"
        return self.history[-1].status if self.history else (racing,) * len(self.rows)


def decide(
    scores: Floats,
    costs: Floats,
    margin: float,
    growth: float = 1.25,
    bounds: tuple[Floats, Floats] | None = None,
    ties: Sequence[int] | None = None,
) -> Race:
    """Replay the rounds, as far as the answers go. It depends on nothing else, so it resumes.

    Both arrays have a row for each row of the table, in the order drawn, and a column for each
    arm. A score is NaN until it is answered, and a cost is NaN where the price is unknown.
    `bounds` are the least and the most that each score could be, where answers are unreadable or
    ungraded. A claim that one arm is ahead takes its least and the other's most.
    """
    total, arms = scores.shape
    ends = round_ends(total, growth)
    rows, standing = [ends[0]] * arms, list(range(arms))
    waiting = np.isnan(scores)
    answered = np.where(waiting.any(axis=0), waiting.argmax(axis=0), total)

    low, high = bounds or (scores, scores)

    @functools.cache
    def shown_at(a: int, b: int, bound: float, within: int, surely: bool) -> float:
        first, second = (low, high) if surely else (scores, scores)
        paired = first[:within, a] - second[:within, b]
        return _shown_at(paired, total, bound, margin, (arms - 1) / ALPHA)

    def shown(a: int, b: int, bound: float, surely: bool = True) -> bool:
        both = min(rows[a], rows[b])
        # The bets depend only on earlier rows, so one pass serves several rounds.
        ahead = min(answered[a], answered[b], 4 ** math.ceil(math.log(both + 1, 4)))
        return shown_at(a, b, bound, ahead, surely) <= both

    def is_blocked(leader: int, rival: int) -> bool:
        """Say whether only the doubtful answers keep a pair open, and will go on doing so."""
        both = min(rows[leader], rows[rival])
        claims = (leader, rival, -margin), (rival, leader, 0)
        return both == total or (
            all((low[:both, a] - high[:both, b]).mean() <= bound for a, b, bound in claims)
            and any(shown(a, b, bound, surely=False) for a, b, bound in claims)
        )

    def cost(arm: int) -> float:
        own = costs[: rows[arm], arm]
        return math.nan if np.isnan(own).all() else float(np.nanmean(own))

    history: list[Standing] = []
    while (answered >= rows).all():
        means = [float(scores[: rows[arm], arm].mean()) for arm in range(arms)]
        for arm in sorted(standing, key=means.__getitem__):
            others = (other for other in standing if other != arm)
            if any(shown(other, arm, 0) and shown(other, arm, -margin) for other in others):
                standing.remove(arm)
        leader = cheapest(standing, cost, means.__getitem__, ties)
        rivals = [arm for arm in standing if arm != leader and not shown(leader, arm, -margin)]
        status: dict[int, Status] = dict.fromkeys(range(arms), "dropped")
        status.update(dict.fromkeys(standing, "resting" if rivals else "no better"))
        status.update(dict.fromkeys([leader, *rivals], "racing" if rivals else "winner"))
        history.append(Standing(tuple(rows), tuple(means), tuple(status.values())))
        if not rivals:
            return Race(tuple(history), tuple(rows), leader)
        if not (rivals := [arm for arm in rivals if not is_blocked(leader, arm)]):
            return Race(tuple(history), tuple(rows), None, is_blocked=True)
        shortest = min(rows[arm] for arm in (leader, *rivals))
        end = next(end for end in ends if end > shortest)
        for arm in (leader, *rivals):
            rows[arm] = max(rows[arm], end)
    return Race(tuple(history), tuple(rows), None)


def cheapest(
    arms: Iterable[int],
    cost: Callable[[int], float],
    score: Callable[[int], float],
    ties: Sequence[int] | None = None,
) -> int:
    """Pick the arm that costs least, then the one that scores highest, then the first by `ties`."""
    return min(
        arms, key=lambda a: (price_rank(cost(a)), -round(score(a), 12), ties[a] if ties else a)
    )


def price_rank(price: float) -> float:
    """Give a price's place in line. An unknown one may be the lowest of all that are not free."""
    return math.ulp(0) if math.isnan(price) else round(price, 12)


def round_ends(total: int, growth: float) -> list[int]:
    """List the rows at which rounds end, each `growth` times the last."""
    ends = [min(FIRST_ROUND, total)]
    while ends[-1] < total:
        ends.append(min(math.ceil(ends[-1] * growth), total))
    return ends


def log_wealth(differences: Floats, total: int, bound: float, margin: float) -> Floats:
    """After each row, the winnings of a bet that the table's mean difference is over `bound`."""
    i = np.arange(1, len(differences) + 1)
    sums = np.cumsum(differences) - differences
    squares = np.cumsum(differences**2) - differences**2
    left = total - i + 1
    null_mean = np.clip((total * bound - sums) / left, -1, 1)
    edge = np.maximum(sums / (i + 99) - null_mean, margin * total / left)
    with np.errstate(divide="ignore"):
        bet = np.minimum(edge * (i + 3) / (squares + 1), 0.5 / (1 + null_mean))
    return np.cumsum(np.log1p(bet * (differences - null_mean)))


def anytime_interval(
    differences: Floats, total: int, arms: int, margin: float
) -> tuple[float, float]:
    """A range for the table's mean difference that holds for all pairs, wherever one stops."""

    def lower_limit(paired: Floats) -> float:
        low, high = -1.0, 1.0
        while high - low > 1e-5:
            middle = (low + high) / 2
            above = _shown_at(paired, total, middle, margin, arms * (arms - 1) / ALPHA) < math.inf
            low, high = (middle, high) if above else (low, middle)
        return low

    return lower_limit(differences), -lower_limit(-differences)


def _shown_at(differences: Floats, total: int, bound: float, margin: float, odds: float) -> float:
    """After how many rows the mean is shown to exceed `bound`, by the bets or for certain."""
    unseen = total - np.arange(1, len(differences) + 1)
    certain = np.cumsum(differences) - unseen > total * bound + 1e-9
    shown = certain | (log_wealth(differences, total, bound, margin) >= math.log(odds))
    return int(shown.argmax()) + 1 if shown.any() else math.inf

"""Certify a rule on random rows that the reference answered too.

Give each row the lowest threshold at which the rule would get it wrong, and sort the rows by that.
The audit is a random part of them, so the number of audited rows among the first so many is
hypergeometric. That bounds the disagreements outside the audit at every threshold at once, exactly,
whatever the rule is and however the rows are ordered or repeated.
"""

import bisect
import functools
import math
from collections.abc import Sequence

import numpy as np

from effortlab_analysis.cascade.rule import Integers, Replies, Rule
from effortlab_analysis.stats.means import Floats

ALPHA = 0.05
ACCEPT_ALL = 1e30
_FIRST_LOTS_SHARE = 0.7


def alpha_of(lot: int) -> float:
    """The chance of failure that a lot of rows may use, the first being 0. They sum to ALPHA."""
    return ALPHA * ((1 - _FIRST_LOTS_SHARE) / (lot * (lot + 1)) if lot else _FIRST_LOTS_SHARE)


def disagreements_allowed(rows: int, agreement: float) -> int:
    return math.floor((1 - agreement) * rows + 1e-9)


@functools.lru_cache(maxsize=1024)
def disagreements_tolerated(drawn_from: int, audited: int, allowed: int, alpha: float) -> int:
    """The most that an audit may find, and still show at most `allowed` in the other rows.

    It is -1 if the audit is too small to show that even by finding none.
    """
    if allowed >= drawn_from - audited:
        return audited
    from scipy.stats import hypergeom  # Slow to import, and a comparison needs no audit.

    def is_too_many(found: int) -> bool:
        return bool(hypergeom.cdf(found, drawn_from, allowed + 1 + found, audited) > alpha)

    return bisect.bisect(range(audited + 1), False, key=is_too_many) - 1


def breaking_points(rule: Rule, replies: Replies, reference: Integers) -> list[float]:
    """For the rows that the rule can get wrong, the threshold above which it may. Ascending."""
    doubts, leaders = rule.doubts(replies)
    is_wrong = np.take_along_axis(replies.answers, leaders, axis=1) != reference[:, None]
    can_stop = doubts <= np.minimum.accumulate(doubts, axis=1)
    points: Floats = np.where(is_wrong & can_stop, doubts, np.inf).min(axis=1)
    return sorted(points[points < np.inf].tolist())


def certified_threshold(points: Sequence[float], tolerated: int) -> float:
    """The highest threshold that passes. Nothing stops under a threshold of 0."""
    if tolerated < 0:
        return 0.0
    return points[tolerated] if tolerated < len(points) else ACCEPT_ALL

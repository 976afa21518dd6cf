"""Turn a date's signals into a long and a short leg (Chen and Wang 2026, section 4.1).

Rows are formation dates. Columns are assets, in ascending order of identifier.
"""

from dataclasses import dataclass

import numpy as np

from effortlab_analysis.cohorts.data.ledger import Flags, Integers
from effortlab_analysis.stats.means import Floats


@dataclass(frozen=True, slots=True)
class Legs:
    """What each date's cohort holds."""

    weights: Floats
    """Each leg is one dollar, less what ties put on both sides. Zero where none is `formed`."""
    tied: Flags
    """Held by the tie rule: more names had its signal than its leg had places left."""
    fallback: Flags
    """One for each date: too many abstained, so abstainers were ranked as well."""
    formed: Flags
    """One for each date: it had enough candidates. If they all tie, it may still hold nothing."""


def signal(score: Floats, confidence: Floats, neutral: Flags) -> Floats:
    """Scale each score by its confidence (equation 2). Abstained and imputed rows are `neutral`."""
    return np.where(neutral, 0.0, score * (0.5 + 0.5 * confidence))


def significant(signals: Floats) -> Floats:
    """Round to 12 significant digits, so that 0.48 x 0.9 ties with 0.54 x 0.8 at any scale."""
    size = np.abs(signals)
    # What rounds up to a power of ten takes that power's unit, and so equals it exactly.
    unit = 10.0 ** np.floor(np.log10(np.where(size > 1e-300, size, 1.0)) + 1e-12)
    return np.asarray((signals / unit).round(11) * unit)


def select_legs(
    signals: Floats,
    names_per_side: int | Integers,
    abstain: Flags | None = None,
    *,
    share_ties: bool = False,
    sizes: Floats | None = None,
    long_only: bool = False,
) -> Legs:
    """Buy the highest signals and short the lowest. NaN is no candidate.

    The paper breaks a tie by the identifier. With `share_ties`, the tied names share the places
    that are left. A leg is weighted by `sizes`, or equally if it has none.
    """
    candidate = ~np.isnan(signals)
    eligible = candidate if abstain is None else candidate & ~abstain
    count = np.broadcast_to(names_per_side, len(signals))
    formed = (count > 0) & (candidate.sum(axis=1) >= 2 * count)
    fallback = formed & (eligible.sum(axis=1) < 2 * count)
    eligible = np.where(fallback[:, None], candidate, eligible) & formed[:, None]
    ranked = np.where(eligible, significant(signals), np.nan)

    weights, tied = np.zeros(signals.shape), np.zeros(signals.shape, dtype=np.bool_)
    for side in ((1,) if long_only else (-1, 1)) if formed.any() else ():
        best_first = -side * ranked
        last = np.where(formed, count - 1, 0)[:, None]
        cutoff = np.take_along_axis(np.sort(best_first, axis=1), last, axis=1)
        inside, level = best_first < cutoff, best_first == cutoff
        left = count[:, None] - inside.sum(axis=1, keepdims=True)
        rivals = level.sum(axis=1, keepdims=True)
        if share_ties:
            places = inside + level * (left / np.maximum(rivals, 1))
        else:
            # Shorts come from the first identifiers and longs from the last, so legs never meet.
            turn = level.cumsum(axis=1)
            places = 1.0 * (inside | level & (turn <= left if side < 0 else turn > rivals - left))
        tied |= level & (places > 0) & (rivals > left)
        weights += side * _one_dollar(places, sizes)
    return Legs(weights, tied & (weights != 0), fallback, formed)


def _one_dollar(places: Floats, sizes: Floats | None) -> Floats:
    """Scale each date's leg to one dollar."""
    if sizes is not None:
        sized = np.where(places > 0, places * sizes, 0.0)
        places = np.where(sized.any(axis=1, keepdims=True), sized, places)
    total = places.sum(axis=1, keepdims=True)
    return np.asarray(places / np.where(total > 0, total, 1))

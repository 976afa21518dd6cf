"""Choose a chain of cheap steps from a pilot, and the size of the audit that certifies it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from effortlab_analysis.cascade.audit import ACCEPT_ALL, disagreements_tolerated
from effortlab_analysis.cascade.rule import (
    Integers,
    Logit,
    Replies,
    Rule,
    fit_logit,
    rule_of,
    stops,
)
from effortlab_analysis.stats.means import Floats

MOST_STEPS = 4
_CHAINS_KEPT = 3
_STEP_MUST_SAVE = 0.005
_SEEN_WEIGHT = 0.3


class Forecast(BaseModel, frozen=True):
    """What a rule should cost at each rate of disagreement, as shares of the reference's price."""

    disagreement: list[float]
    price: list[float]
    whole_chain: float

    def price_at(self, disagreement: float) -> float:
        return float(np.interp(disagreement, self.disagreement, self.price))


@dataclass(frozen=True, slots=True)
class Candidate:
    rule: Rule
    forecast: Forecast
    price: float


def best_chains(
    replies: Replies,
    reference: Integers,
    reference_usd: Floats,
    disagreement: float,
    steps: Sequence[int],
) -> list[Candidate]:
    """Every chain tried, the cheapest at this rate of disagreement first.

    The best few chains of each length are grown by one step. A chain asks its steps by price.
    `steps` are the numbers by which rules name the steps of `replies`.
    """
    cheap = [steps[at] for at in np.argsort(replies.usd.mean(axis=0), kind="stable")]

    def replies_of(chain: Sequence[int]) -> Replies:
        return replies.take(steps=[steps.index(step) for step in chain])

    @functools.cache
    def logit_of(chain: tuple[int, ...]) -> Logit:
        return fit_logit(replies_of(chain), reference)

    def candidate(chain: tuple[int, ...]) -> Candidate:
        own = replies_of(chain)
        logits = [logit_of(chain[: end + 1]) for end in range(len(chain))]
        rule = rule_of(chain, logits, own, reference_usd)
        forecast = _forecast(rule, own, reference, reference_usd)
        # A longer chain fits the pilot better by chance, and costs more in the audit.
        handicap = _STEP_MUST_SAVE * len(chain) + 0.04 * forecast.whole_chain
        return Candidate(rule, forecast, forecast.price_at(disagreement) + handicap)

    tried: list[Candidate] = []
    kept: list[Sequence[int]] = [()]
    for _ in range(MOST_STEPS):
        grown = {
            tuple(s for s in cheap if s == step or s in chain)
            for chain in kept
            for step in cheap
            if step not in chain
        }
        found = sorted(map(candidate, sorted(grown)), key=lambda one: one.price)
        is_no_better = tried and found and found[0].price > min(one.price for one in tried) + 0.05
        tried += found
        if is_no_better:
            break
        kept = [one.rule.steps for one in found[:_CHAINS_KEPT]]
    return sorted(tried, key=lambda one: one.price)


def prices_at(
    doubts: Floats, usd: Floats, reference_usd: Floats, threshold: Floats | float
) -> Floats:
    """What each row costs under a threshold, or under each of several."""
    so_far = np.cumsum(np.column_stack([usd, reference_usd]), axis=1)
    return np.asarray(so_far[np.arange(len(usd)), stops(doubts, threshold)])


def _forecast(rule: Rule, replies: Replies, reference: Integers, reference_usd: Floats) -> Forecast:
    (doubts, leaders), (risks, _) = rule.doubts(replies), rule.risks(replies)
    is_wrong = np.take_along_axis(replies.answers, leaders, axis=1) != reference[:, None]
    # A pilot holds few disagreements, so the fitted chances are the steadier guide.
    expected = _SEEN_WEIGHT * is_wrong + (1 - _SEEN_WEIGHT) * risks.clip(max=1)
    finite = np.append(doubts[doubts < np.inf], 0)
    thresholds = np.append(np.quantile(finite, np.linspace(0, 1, 60)), ACCEPT_ALL)
    by_stop = np.column_stack([expected, np.zeros(len(doubts))])
    wrong = by_stop[np.arange(len(doubts)), stops(doubts, thresholds)].mean(axis=1)
    price = prices_at(doubts, replies.usd, reference_usd, thresholds).mean(axis=1)
    return Forecast(
        disagreement=np.maximum.accumulate(wrong).tolist(),
        price=(price / reference_usd.mean()).tolist(),
        whole_chain=replies.usd.sum(axis=1).mean() / reference_usd.mean(),
    )


def audit_size(
    forecast: Forecast, drawn_from: int, distinct: float, allowed: int, alpha: float, spare: float
) -> int:
    """The audit that makes the rows cheapest in all, or 0 if none beats the reference alone.

    `distinct` is the share of rows that are not repeats. Should the audit fail, it wastes at most
    `spare`, counted in answers of the reference.
    """

    def total(size: int) -> float:
        tolerated = disagreements_tolerated(drawn_from, size, allowed, alpha)
        rest = forecast.price_at((tolerated + 1) / (size + 1)) if tolerated >= 0 else 1
        return size * (1 + forecast.whole_chain) + (drawn_from - size) * distinct * rest

    sizes = [round(30 * 1.25**step) for step in range(40)]
    sizes = [n for n in sizes if n < drawn_from / 2 and n * forecast.whole_chain <= spare]
    best = min(sizes, key=total, default=0)
    return best if best and total(best) < 0.98 * drawn_from * distinct else 0

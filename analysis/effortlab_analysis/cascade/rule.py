"""A cascade's rule: the cheap steps to ask in turn, and how doubtful their answer is after each.

After a step, a conditional logit gives each answer so far its chance of being the reference's, from
which steps gave it and how sure they were. A row stops at the first step whose doubt is under the
threshold. The rule only has to be useful: the audit keeps the promise whatever it does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import softmax

from effortlab_analysis.stats.means import Floats

Integers = NDArray[np.int64]
UNUSABLE = -1

_COMMON_ANSWERS = 8
_RIDGE = 0.3
_CLASS_RIDGE = 8.0
_NEXT_STEP_WORTH = 3.0


@dataclass(frozen=True, slots=True)
class Replies:
    """What some steps said of some rows. Each array has a row for each, and then a step axis."""

    answers: Integers
    """A number that equal answers share, or `UNUSABLE`."""
    sureness: Floats
    """On a last axis, the answer's log-odds and the reply's stated confidence. NaN if absent."""
    usd: Floats
    length: Floats
    """The size of the prompt, from which the reference's price for the row is guessed."""
    lottery: Floats
    """A fixed random fraction, which decides between rows that look the same."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))

    def take(self, rows: object = slice(None), steps: object = slice(None)) -> Self:
        return type(self)(*(getattr(self, part.name)[rows][:, steps] for part in fields(self)))


class Logit(BaseModel, frozen=True):
    """The chance that each of the answers so far is the reference's."""

    centre: list[list[float]]
    spread: list[list[float]]
    common_answers: list[int]
    """Each has a term of its own, since a cheap arm may be reliable on some classes only."""
    weights: list[float] = []

    def features(self, replies: Replies) -> Floats:
        """For each row and each step's answer: who else gave it, how surely, and its class."""
        answers = replies.answers
        sureness = np.nan_to_num((replies.sureness - self.centre) / self.spread).clip(-3, 3)
        votes = np.concatenate([np.ones((*answers.shape, 1)), sureness], axis=2)
        gave = answers[:, :, None] == answers[:, None, :]
        return np.concatenate(
            [
                np.ones((*answers.shape, 1)),
                (gave[..., None] * votes[:, None]).reshape(*answers.shape, -1),
                answers[..., None] == np.array(self.common_answers, dtype=np.int64),
            ],
            axis=2,
        )

    def chances(self, replies: Replies) -> Floats:
        return _chances(self.features(replies), _candidates(replies.answers), self.weights)


class Rule(BaseModel, frozen=True):
    """A chain of steps, with what was learnt of each."""

    steps: list[int]
    logits: list[Logit]
    at_stake: list[float]
    """What going on after each step costs, as a share of the reference's price."""
    price_line: tuple[float, float]
    """A row's price at the reference against the mean, as a line in the first step's `length`."""

    def doubts(self, replies: Replies) -> tuple[Floats, Integers]:
        """After each of the steps in `replies`: the doubt, and the step whose answer leads.

        Doubt is the chance of a disagreement for each dollar that stopping saves.
        """
        intercept, slope = self.price_line
        price = np.nan_to_num(intercept + slope * replies.length[:, 0], nan=1).clip(0.1, 10)
        risks, leaders = self.risks(replies)
        doubts = risks * (1 + 1e-6 * replies.lottery[:, :1]) / price[:, None]
        return doubts / self.at_stake[: risks.shape[1]], leaders

    def answerers(self, replies: Replies, threshold: float) -> Integers:
        """Whose answer each row takes: a place in the chain, or one past it for the reference."""
        doubts, leaders = self.doubts(replies)
        with_reference = np.column_stack([leaders, np.full(len(leaders), len(self.steps))])
        return np.asarray(with_reference[np.arange(len(leaders)), stops(doubts, threshold)])

    def risks(self, replies: Replies) -> tuple[Floats, Integers]:
        """As `doubts`, with the plain chance of a disagreement. It is infinite after an unusable
        reply, which sends a row on."""
        risks, leaders = np.empty_like(replies.usd), np.empty_like(replies.answers)
        for step, logit in enumerate(self.logits[: replies.answers.shape[1]]):
            chances = logit.chances(replies.take(steps=slice(step + 1)))
            risks[:, step], leaders[:, step] = 1 - chances.max(axis=1), chances.argmax(axis=1)
        return np.where(replies.answers == UNUSABLE, np.inf, risks.clip(1e-9)), leaders


def fit_logit(replies: Replies, reference: Integers) -> Logit:
    """Fit by Newton's method, with a ridge penalty that keeps a small pilot's weights finite."""
    sureness = np.ma.masked_invalid(replies.sureness)
    classes, counts = np.unique(replies.answers[replies.answers != UNUSABLE], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_COMMON_ANSWERS]
    logit = Logit(
        centre=sureness.mean(axis=0).filled(0).tolist(),
        spread=sureness.std(axis=0).filled(1).clip(1e-9).tolist(),
        common_answers=classes[commonest[counts[commonest] >= 5]].tolist(),
    )
    features, candidates = logit.features(replies), _candidates(replies.answers)
    is_right = candidates & (replies.answers == reference[:, None])
    ridge = np.full(features.shape[2], _RIDGE)
    ridge[len(ridge) - len(logit.common_answers) :] = _CLASS_RIDGE
    weights, flat = np.zeros(len(ridge)), features.reshape(-1, len(ridge))
    for _ in range(25):
        chances = _chances(features, candidates, weights)
        expected = np.einsum("nk,nkf->nf", chances, features)
        curvature = (flat.T * chances.ravel()) @ flat - expected.T @ expected + np.diag(ridge)
        move = np.linalg.solve(curvature, (is_right - chances).ravel() @ flat - ridge * weights)
        weights += move / max(1, np.abs(move).max() / 2)
        if np.abs(move).max() < 1e-2:
            break
    return logit.model_copy(update={"weights": weights.tolist()})


def rule_of(
    steps: Sequence[int], logits: Sequence[Logit], replies: Replies, reference_usd: Floats
) -> Rule:
    """The rule for a chain. `replies` are its steps', in its order."""
    mean_usd, length = reference_usd.mean(), replies.length[:, 0]
    known = ~np.isnan(length)
    line = (1.0, 0.0)
    if known.sum() > 2 and np.ptp(length[known]) > 0:
        slope, intercept = np.polyfit(length[known], reference_usd[known] / mean_usd, 1)
        line = (intercept, slope) if slope > 0 else line
    next_prices = _NEXT_STEP_WORTH * replies.usd.mean(axis=0)[1:] / mean_usd
    at_stake = [*next_prices.clip(0.01, 1), 1.0]
    return Rule(steps=list(steps), logits=list(logits), at_stake=at_stake, price_line=line)


def stops(doubts: Floats, threshold: float | Floats) -> Integers:
    """The step at which each row stops. The number of steps stands for the reference.

    With several thresholds there is a row of these for each.
    """
    lowest = np.minimum.accumulate(doubts, axis=1)
    return np.asarray((lowest >= np.asarray(threshold)[..., None, None]).sum(axis=-1))


def _candidates(answers: Integers) -> NDArray[np.bool_]:
    """Which answers are usable, and not a repeat of an earlier step's."""
    repeats = np.tril(answers[:, :, None] == answers[:, None, :], -1).any(axis=2)
    return np.asarray((answers != UNUSABLE) & ~repeats)


def _chances(features: Floats, candidates: NDArray[np.bool_], weights: object) -> Floats:
    utilities = np.where(candidates, features @ np.asarray(weights), -np.inf)
    none_of_them = np.zeros((len(utilities), 1))
    return np.asarray(softmax(np.hstack([utilities, none_of_them]), axis=1)[:, :-1])

"""The stages that a lot of rows goes through: pilot, audit, cheap steps, and the reference.

A lot is the rows that joined a run together, in a random order. Each has an audit of its own.
These functions decide from the replies alone, so a run that resumes comes to the same rule.
"""

import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from effortlab_analysis.cascade import audit
from effortlab_analysis.cascade.learn import Forecast, audit_size, best_chains, prices_at
from effortlab_analysis.cascade.rule import UNUSABLE, Replies, Rule

PILOT_SIZES = (10, 100, 400)
"""The first rows show the prices, the next which steps may help, and the rest fit the rule."""
WHY_ALONE = {
    "small": "there are too few rows to gain from a cascade",
    "pilot": "the pilot found no cascade that pays",
    "audit": "the audit certified no cascade that pays",
}
_FEWEST_ROWS = 300
_FEWEST_DISAGREEMENTS = 10
_NEAR_BEST = 0.05

Read = Callable[[int, int, list[int]], Replies]
"""Gives what these steps said of the rows from one place in the lot up to another."""


@dataclass(frozen=True, slots=True)
class Goal:
    """The promise to keep, and the steps to keep it with. A step is an arm in one generation."""

    agreement: float
    reference: int
    others: list[int]
    repeat: int | None = None
    """The reference's second generation, which shows how often it agrees with itself."""


class Lot(BaseModel):
    """Where one lot stands. It next asks `steps` of its open rows before the place `upto`."""

    name: str
    number: int
    rows: int
    """How many were drawn. Some may have left the table since, leaving `present`."""
    present: int
    distinct: int
    stage: Literal["pilot", "audit", "cheap", "reference"] = "reference"
    steps: list[int] = []
    upto: int = 0
    pilot: int = 0
    audit: int = 0
    wasted: float = 0.0
    """What the pilot paid beyond the reference, counted in answers of the reference."""
    self_agreement: float | None = None
    rule: Rule | None = None
    forecast: Forecast | None = None
    breaking_points: list[float] | None = None
    break_even: float = 0.0
    """The lowest threshold at which the audit showed a saving."""
    threshold: float = 0.0
    routing: int = 0
    """How many thresholds it has had. Rows that stopped under an earlier one are routed again."""
    why_alone: Literal["small", "pilot", "audit"] | None = None
    """If the reference answers every row: the lot's size, or the stage, that showed no saving."""

    @property
    def drawn(self) -> int:
        return self.pilot + self.audit

    @property
    def spare(self) -> float:
        """What may still be spent on finding out that nothing pays, counted as `wasted` is."""
        return min(max(0.04 * self.distinct, 400), 0.12 * self.distinct) - self.wasted

    def allowed(self, agreement: float) -> int:
        return audit.disagreements_allowed(self.present, agreement)

    def tolerated(self, agreement: float) -> int:
        drawn_from, alpha = self.rows - self.pilot, audit.alpha_of(self.number)
        return audit.disagreements_tolerated(drawn_from, self.audit, self.allowed(agreement), alpha)

    def ask(self, stage: Literal["pilot", "audit", "cheap", "reference"], steps: list[int]) -> None:
        upto = self.drawn if stage in ("pilot", "audit") else self.rows
        self.stage, self.steps, self.upto = stage, steps, upto


def fewest_rows(agreement: float) -> int:
    """The smallest table on which a pilot and an audit leave anything to gain."""
    return max(_FEWEST_ROWS, round(_FEWEST_DISAGREEMENTS / (1 - agreement)))


def begin(lot: Lot, goal: Goal) -> None:
    """Start a new lot. If it was given an earlier lot's rule, it needs only an audit."""
    if lot.rule:
        _plan_audit(lot, goal, "small")
    elif lot.distinct < fewest_rows(goal.agreement):
        _leave_to_reference(lot, goal, "small")
    else:
        lot.pilot = PILOT_SIZES[0]
        lot.ask("pilot", [*goal.others, goal.reference])


def advance(lot: Lot, goal: Goal, read: Read) -> None:
    """Move a lot on, once all that it asked for is answered."""
    if lot.stage == "pilot":
        _learn(lot, goal, read)
    elif lot.stage == "audit":
        _examine(lot, goal, read)
        certify(lot, goal)
    elif lot.stage == "cheap" and lot.rule:
        later = lot.rule.steps[lot.rule.steps.index(lot.steps[0]) + 1 :]
        lot.ask("cheap" if later else "reference", later[:1] or [goal.reference])


def threshold_for(lot: Lot, agreement: float) -> float:
    """The threshold that an audited lot may use for this promise, or 0 if none saves money."""
    certified = audit.certified_threshold(lot.breaking_points or [], lot.tolerated(agreement))
    return certified if certified >= lot.break_even else 0.0


def certify(lot: Lot, goal: Goal) -> None:
    """Set an audited lot's threshold, and start its rows at the first step."""
    assert lot.rule
    lot.threshold, lot.why_alone = threshold_for(lot, goal.agreement), None
    lot.routing += 1
    if lot.threshold:
        lot.ask("cheap", lot.rule.steps[:1])
    else:
        _leave_to_reference(lot, goal, "audit")


def _learn(lot: Lot, goal: Goal, read: Read) -> None:
    asked, replies = lot.steps, read(0, lot.pilot, lot.steps)
    reference, reference_usd = replies.answers[:, -1], replies.usd[:, -1]
    if not reference_usd.sum() > 0:
        return _leave_to_reference(lot, goal, "pilot")
    shares = dict(zip(asked, replies.usd.mean(axis=0) / reference_usd.mean(), strict=True))
    earlier = max((size for size in PILOT_SIZES if size < lot.pilot), default=0)
    lot.wasted += (lot.pilot - earlier) * (sum(shares.values()) - 1)
    if goal.repeat in asked:
        again = replies.answers[:, asked.index(goal.repeat)]
        lot.self_agreement = float(np.mean(again == reference))
    usable = [s for at, s in enumerate(asked) if (replies.answers[:, at] != UNUSABLE).any()]
    kept = [step for step in usable if shares[step] < 0.9 and step != goal.repeat]
    chains = []
    if earlier:
        own = replies.take(steps=[asked.index(step) for step in kept])
        # An audit certifies somewhat less than the promise allows.
        chains = best_chains(own, reference, reference_usd, 0.88 * (1 - goal.agreement), kept)
        near = [chain for chain in chains if chain.price <= chains[0].price + _NEAR_BEST]
        kept = [step for step in kept if any(step in chain.rule.steps for chain in near)]
    elif goal.repeat is not None:
        kept.append(goal.repeat)
    affordable = lot.pilot + 0.6 * lot.spare / (sum(shares.get(step, 1) for step in kept) or 1e-9)
    following = next((size for size in PILOT_SIZES if size > lot.pilot), 0)
    size = int(min(following, affordable, max(lot.distinct / 10, PILOT_SIZES[1])))
    if kept and lot.pilot in PILOT_SIZES and size >= 1.5 * lot.pilot:
        lot.pilot = size
        return lot.ask("pilot", [*kept, goal.reference])
    if not chains:
        return _leave_to_reference(lot, goal, "pilot")
    lot.rule, lot.forecast = chains[0].rule, chains[0].forecast
    return _plan_audit(lot, goal, "pilot")


def _plan_audit(lot: Lot, goal: Goal, otherwise: Literal["small", "pilot"]) -> None:
    assert lot.rule and lot.forecast
    allowed, alpha = lot.allowed(goal.agreement), audit.alpha_of(lot.number)
    drawn_from, distinct = lot.rows - lot.pilot, lot.distinct / lot.rows
    lot.audit = audit_size(lot.forecast, drawn_from, distinct, allowed, alpha, lot.spare)
    if lot.audit:
        lot.ask("audit", [*lot.rule.steps, goal.reference])
    else:
        _leave_to_reference(lot, goal, otherwise)


def _examine(lot: Lot, goal: Goal, read: Read) -> None:
    """Find where the rule breaks on the audited rows, and from where it surely saves money."""
    assert lot.rule
    replies = read(lot.pilot, lot.drawn, [*lot.rule.steps, goal.reference])
    cheap, reference_usd = replies.take(steps=slice(-1)), replies.usd[:, -1]
    lot.breaking_points = audit.breaking_points(lot.rule, cheap, replies.answers[:, -1])
    doubts, _ = lot.rule.doubts(cheap)

    def saves(threshold: float) -> bool:
        saved = reference_usd - prices_at(doubts, cheap.usd, reference_usd, threshold)
        return bool(saved.mean() > 2.5 * saved.std() / np.sqrt(len(saved)))

    thresholds = [*np.unique(doubts[doubts < np.inf]).tolist(), audit.ACCEPT_ALL]
    lowest = bisect.bisect(thresholds, False, key=saves)
    lot.break_even = [*thresholds, 2 * audit.ACCEPT_ALL][lowest]


def _leave_to_reference(lot: Lot, goal: Goal, why: Literal["small", "pilot", "audit"]) -> None:
    lot.why_alone = why
    lot.ask("reference", [goal.reference])

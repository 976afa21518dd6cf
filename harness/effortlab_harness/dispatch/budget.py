"""The hard cap on a run's spend."""

import math
from collections import Counter
from dataclasses import dataclass

from effortlab_harness.dispatch.request import Request
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import Usage
from effortlab_harness.providers.streams.guard import UNBOUNDED_OUTPUT_TOKENS

OVERRUN_MARGIN = 2.0
"""Reasoning that no limit bounds varies, so later calls may take more than any seen so far."""
FIRST_CALLS = 2


@dataclass(slots=True, eq=False)
class Hold:
    """The part of the cap that a live call has while it is out."""

    arm: Arm
    usd: float


class Budget:
    """Keeps the cap: a call leaves only if its worst case fits beside all that may be spent."""

    def __init__(self, cap_usd: float | None, committed_usd: float) -> None:
        self.cap_usd = cap_usd
        self.committed_usd = committed_usd
        """Paid, possibly paid, or held for calls and batches that are still out."""
        self.calls_out = 0
        """Live calls and batches whose holds this process will see settled."""
        self._holds: set[Hold] = set()
        self._out: Counter[Arm] = Counter()
        self._replies: Counter[Arm] = Counter()
        self._overrun_usd: dict[str, float] = {}

    def share(self, part: float) -> "Budget":
        """A budget for another process, with that part of what is left."""
        if self.cap_usd is None:
            return Budget(None, 0.0)
        shared = Budget(self.cap_usd, self.cap_usd - (self.cap_usd - self.committed_usd) * part)
        shared._overrun_usd = dict(self._overrun_usd)
        return shared

    def worst_case_usd(self, request: Request, *, batch: bool = False) -> float:
        """The most that one call for this request can be billed."""
        arm = request.arm
        if arm.pricing is None:
            return 0.0
        listed = arm.pricing.worst_case_usd(request.size, arm.model.max_output_tokens, batch)
        return listed + self._overrun_usd.get(arm.model.name, 0.0)

    def reserve(self, usd: float) -> bool:
        """Set this much aside, if it fits under the cap."""
        if self.cap_usd is not None and self.committed_usd + usd > self.cap_usd:
            return False
        self.committed_usd += usd
        return True

    def settle(self, held_usd: float, charged_usd: float) -> None:
        """Replace an amount that was set aside by what was charged."""
        self.committed_usd += charged_usd - held_usd

    def hold(self, request: Request) -> Hold | None:
        """Set aside a live call's worst case. None if the call may not leave yet."""
        hold = Hold(request.arm, 0.0)
        if self.cap_usd is not None:
            hold.usd = self.worst_case_usd(request)
            if self._is_too_early(request.arm) or not self.reserve(hold.usd):
                return None
            self._holds.add(hold)
            self._out[hold.arm] += 1
        self.calls_out += 1
        return hold

    def release(self, hold: Hold, charged_usd: float) -> None:
        self.settle(hold.usd, charged_usd)
        if self.cap_usd is not None:
            self._holds.remove(hold)
            self._out[hold.arm] -= 1

    def learn(self, arm: Arm, usage: Usage, cost_usd: float, held_usd: float) -> None:
        """Note a reply's bill. Some providers count reasoning beside the output limit."""
        self._replies[arm] += 1
        overran = usage.output_tokens > arm.model.max_output_tokens or 0 < held_usd < cost_usd
        if overran or arm.model.name in self._overrun_usd:
            self.expect_overrun(arm.model.name, cost_usd)

    def expect_overrun(self, model: str, cost_usd: float) -> None:
        """Allow for such a call on top of each one of this model, those that are out included."""
        rise = OVERRUN_MARGIN * cost_usd - self._overrun_usd.get(model, 0.0)
        if rise > 0:
            self._overrun_usd[model] = OVERRUN_MARGIN * cost_usd
            for hold in self._holds:
                if hold.arm.model.name == model:
                    hold.usd += rise
                    self.committed_usd += rise

    def refusal(self, usd: float) -> str:
        return (
            f"the budget of ${self.cap_usd:,.2f} is reached: ${self.committed_usd:,.4f} is spent "
            f"or may be, and the next request could cost ${usd:,.4f}. Raise budget_usd"
        )

    def unbounded_calls(self, arm: Arm, *, batch: bool = False) -> float:
        """How many more calls would fit if the provider ignored the output limit."""
        each = arm.pricing.worst_case_usd(0, UNBOUNDED_OUTPUT_TOKENS, batch) if arm.pricing else 0
        if self.cap_usd is None or not each:
            return math.inf
        return (self.cap_usd - self.committed_usd) / each

    def _is_too_early(self, arm: Arm) -> bool:
        """Under a cap that unbounded calls could pass, each reply lets two more calls out."""
        out = len(self._holds)
        if out < FIRST_CALLS or self._out[arm] <= self._replies[arm]:
            return False
        return self.unbounded_calls(arm) < out + 1

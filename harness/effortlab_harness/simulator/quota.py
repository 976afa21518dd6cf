"""Enforce rate limits as the providers do, with buckets that refill continuously."""

import time
from dataclasses import dataclass

from effortlab_harness.simulator.faults import Faults
from effortlab_harness.simulator.question import Refusal


@dataclass(slots=True)
class Bucket:
    """One allowance per minute, such as of requests or of tokens."""

    per_minute: float
    burst_seconds: float
    spent: float = 0
    at: float = 0

    @property
    def capacity(self) -> float:
        return max(1, self.per_minute * self.burst_seconds / 60)

    @property
    def remaining(self) -> int:
        return max(0, int(self.capacity - self.spent))

    @property
    def reset_seconds(self) -> float:
        return self.spent * 60 / self.per_minute

    def wait_for(self, amount: float) -> float:
        now = time.monotonic()
        self.spent = max(0, self.spent - (now - self.at) * self.per_minute / 60)
        self.at = now
        # A request larger than the burst passes when the bucket is full, and leaves a debt.
        excess = self.spent + min(amount, self.capacity) - self.capacity
        return max(0, excess) * 60 / self.per_minute


class Quota:
    """One model's allowance of requests and tokens."""

    def __init__(self) -> None:
        self.buckets: dict[str, Bucket] = {}

    def admit(self, faults: Faults, tokens: int, *, counts_output: bool) -> None:
        """Take a call from the allowance, or refuse it with a 429."""
        self._follow("requests", faults.requests_per_minute, faults.burst_seconds)
        self._follow("tokens", faults.tokens_per_minute, faults.burst_seconds)
        if counts_output:
            self._follow("output tokens", faults.output_tokens_per_minute, faults.burst_seconds)
        amounts = {"requests": 1, "tokens": tokens, "output tokens": 0}
        for name, bucket in self.buckets.items():
            limit = f"{name} per minute: limit {bucket.per_minute:.0f}, requested {amounts[name]}."
            if name == "tokens" and tokens > bucket.per_minute:
                raise Refusal("too_many_tokens", f"Request too large for {limit}", 60)
            if wait := bucket.wait_for(amounts[name]):
                raise Refusal(
                    "too_many_requests" if name == "requests" else "too_many_tokens",
                    f"Rate limit reached on {limit}",
                    wait,
                )
        for name, bucket in self.buckets.items():
            bucket.spent += amounts[name]

    def add_output(self, tokens: int) -> None:
        if "output tokens" in self.buckets:
            self.buckets["output tokens"].spent += tokens

    def _follow(self, name: str, per_minute: float | None, burst_seconds: float) -> None:
        if not per_minute:
            self.buckets.pop(name, None)
        elif bucket := self.buckets.get(name):
            bucket.per_minute, bucket.burst_seconds = per_minute, burst_seconds
        else:
            self.buckets[name] = Bucket(per_minute, burst_seconds)

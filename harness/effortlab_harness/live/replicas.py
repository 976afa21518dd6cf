"""Track which of a model's servers are up, and when to probe those that are not."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from effortlab_harness.dispatch.consecutive import ConsecutiveFailures

OUTAGE_FAILURES = 5
FIRST_PROBE_SECONDS = 0.4
LONGEST_PROBE_SECONDS = 5.0
QUICK_BILLED_PROBES = 32
LONGEST_BILLED_PROBE_SECONDS = 600.0
"""Probes that may be billed grow rare, so that a whole night has about a hundred."""


@dataclass(slots=True, eq=False)
class Replica:
    """One of the servers of a model, with its load and whether it is down."""

    index: int
    in_flight: int = 0
    down_since: float | None = None
    probe_at: float = 0.0
    probe_gap: float = FIRST_PROBE_SECONDS
    billed_probes: int = 0
    failures: ConsecutiveFailures = field(default_factory=ConsecutiveFailures)

    def sending(self, now: float) -> None:
        """Count a call that leaves, and put off the next probe if the server is down."""
        self.in_flight += 1
        if self.down_since is not None:
            # By the clock, not after the last probe ends: a good one may think for minutes.
            is_costly = self.billed_probes >= QUICK_BILLED_PROBES
            longest = LONGEST_BILLED_PROBE_SECONDS if is_costly else LONGEST_PROBE_SECONDS
            self.probe_gap = min(1.5 * self.probe_gap, longest)
            self.probe_at = now + self.probe_gap

    def failed(self, number: int, now: float) -> None:
        """Count call `number` as failed. Several in a row mark the server as down."""
        if self.failures.add(number) >= OUTAGE_FAILURES and self.down_since is None:
            self.down_since = now
            self.probe_gap = FIRST_PROBE_SECONDS
            self.probe_at = now + self.probe_gap

    def is_probe(self, sent_at: float) -> bool:
        """Whether a call left during the outage. An earlier one says nothing about it."""
        return self.down_since is not None and sent_at >= self.down_since

    def served(self, sent_at: float) -> None:
        """Mark the server as up again, if the call that it served was a probe."""
        if self.is_probe(sent_at):
            self.down_since, self.billed_probes = None, 0


def choose(replicas: Sequence[Replica], now: float) -> tuple[Replica | None, float]:
    """The replica for the next call, or else the seconds until one is due a probe."""
    best, probe_at = None, math.inf
    for replica in replicas:
        if replica.down_since is None:
            if best is None or replica.in_flight < best.in_flight:
                best = replica
        elif replica.probe_at <= now:
            return replica, 0.0
        else:
            probe_at = min(probe_at, replica.probe_at)
    return best, 0.0 if best else probe_at - now

"""What a failure means, for live calls and Batch lines alike: retry, reject or stop.

A request is rejected only when others show that the fault is its own. A fault that would hit any
request costs none of them anything. The senders gather the evidence, and nothing here does I/O.
"""

import random
from dataclasses import dataclass

from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.providers.reply import Cause, ParsedReply

MOST_FAILURES = 8
"""With one call in ten failing at random, one request in a hundred million gets this many."""
MOST_UNEXPLAINED_FAILURES = 12
FATAL_IN_A_ROW = 3
REFUSALS_IN_A_ROW = 5
MANY_REFUSALS_IN_A_ROW = 30
"""For an arm that has been served, or refusals that a file sorted by length would bunch."""
UNUSABLE_TASKS = 100
FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5.0
DETACHED_WAIT_SECONDS = 60.0
"""How long a run that is meant to exit keeps trying a provider that will not have its work."""

_PROVIDER_WIDE = frozenset({429, 502, 503, 529})
_ABOUT_THE_PROMPT = (Cause.PROMPT_TOO_LONG, Cause.CONTENT_FILTERED)


@dataclass(frozen=True, slots=True)
class Retry:
    delay_s: float


@dataclass(frozen=True, slots=True)
class Defer:
    """Send it no more, and ask `on_deferred` once other requests have had their turn."""


@dataclass(frozen=True, slots=True)
class Reject:
    reason: str | None


@dataclass(frozen=True, slots=True)
class Stop:
    """Send nothing more to this model, and leave its work pending."""

    reason: str


@dataclass(slots=True)
class Failure:
    """An attempt that brought no reply from the model, and what the sender saw around it."""

    reply: ParsedReply
    effort: str
    status: int | None = None
    in_a_row: int = 0
    """How many different requests in a row ended in this way."""
    failures: int = 1
    """This request's, this one included."""
    isolated_failures: int = 0
    """Those of them that came while other requests succeeded."""
    refused_before: bool = False
    no_more_evidence: bool = False
    """Nothing is left to send that could show whether the provider works."""
    paid_for: bool = False
    """The provider counts it as answered."""

    @property
    def is_unreadable(self) -> bool:
        """A success or redirect status came with no reply in it."""
        return self.status is not None and self.status < 400


class FailurePolicy:
    """One model's."""

    def __init__(self, progress: ModelProgress, outage_hours: float) -> None:
        self.has_answered = False
        """Whether the model has replied since this process started."""
        self._progress = progress
        self._outage_seconds = 3600 * outage_hours
        self._served: set[str] = set()

    def on_success(self, effort: str) -> None:
        self.has_answered = True
        self._served.add(effort)

    def on_failure(self, failure: Failure) -> Retry | Defer | Reject | Stop:
        reply = failure.reply
        if reply.outcome == "rejected":
            return self._on_refusal(failure)
        if reply.outcome == "fatal" and failure.in_a_row >= FATAL_IN_A_ROW:
            return Stop(reply.reason or "the provider refuses every call")
        if failure.paid_for and failure.in_a_row >= FATAL_IN_A_ROW:
            # Sending them again would be billed again, and would end the same way.
            return Stop(f"no reply that was paid for can be read ({reply.reason})")
        if failure.is_unreadable and not self.has_answered and failure.in_a_row >= MOST_FAILURES:
            return Stop(
                f"the server's replies are not this provider's ({reply.reason}). Check base_url"
            )
        if self._should_reject(failure):
            return Reject(reply.reason or f"HTTP {failure.status}")
        backoff = min(
            FIRST_BACKOFF_SECONDS * 2 ** min(failure.failures, 8), LONGEST_BACKOFF_SECONDS
        )
        return Retry(max(backoff * random.uniform(0.5, 1), min(reply.retry_after_s or 0.0, 10.0)))

    def on_deferred(self, effort: str, reason: str | None) -> Reject | Stop:
        """Until one request of an arm is served, the fault may be the manifest's."""
        return Reject(reason) if self._is_served(effort) else _all_refused(effort, reason)

    def on_invalid(self, effort: str, reason: str | None = None) -> Stop | None:
        arm = self._progress.arms[effort]
        if arm.invalid - arm.cached < UNUSABLE_TASKS or arm.valid + arm.repaired:
            return None
        return Stop(
            f'none of the first {arm.invalid:,} tasks at effort "{effort}" got a usable '
            f"reply{f' ({reason})' if reason else ''}. See the `reason` column of `answers`, "
            "and check max_output_tokens and the prompt"
        )

    def has_waited_enough(self, outage_seconds: float, *, detached: bool = False) -> bool:
        return outage_seconds > (DETACHED_WAIT_SECONDS if detached else self._outage_seconds)

    def is_own_refusal(self, failure: Failure) -> bool:
        """Whether a refusal concerns this request alone, whatever happens to the others."""
        own = failure.refused_before or failure.reply.cause in _ABOUT_THE_PROMPT
        return own and self._is_served(failure.effort)

    def _is_served(self, effort: str) -> bool:
        arm = self._progress.arms.get(effort)
        return effort in self._served or bool(arm and arm.valid + arm.repaired + arm.invalid)

    def _on_refusal(self, failure: Failure) -> Defer | Reject | Stop:
        reply, served = failure.reply, self._is_served(failure.effort)
        if self.is_own_refusal(failure):
            return Reject(reply.reason)
        lenient = served or reply.cause is Cause.PROMPT_TOO_LONG
        if failure.in_a_row >= (MANY_REFUSALS_IN_A_ROW if lenient else REFUSALS_IN_A_ROW):
            return _all_refused(failure.effort, reply.reason)
        return Defer()

    def _should_reject(self, failure: Failure) -> bool:
        if not failure.no_more_evidence:
            return failure.isolated_failures >= MOST_FAILURES
        if failure.isolated_failures:
            return failure.failures >= MOST_FAILURES
        return (
            failure.status not in _PROVIDER_WIDE
            and self._is_served(failure.effort)
            and failure.failures >= MOST_UNEXPLAINED_FAILURES
        )


def _all_refused(effort: str, reason: str | None) -> Stop:
    return Stop(
        f'the provider refuses every request at effort "{effort}" ({reason}). Correct the manifest'
    )

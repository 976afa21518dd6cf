"""How much may be queued at the provider, and when to try again after a refusal."""

import math
import time

from effortlab_harness.dispatch.policy import Stop
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.batch.base import BatchApi
from effortlab_harness.providers.reply import ParsedReply

VISIBLE_WITHIN_SECONDS = 20.0
"""The least time allowed for something new to show up at the provider."""
FIRST_BATCH_TASKS = 100
FEWEST_FIRST_LINES = 4
LARGE_JOB_REQUESTS = 500
"""More than this wait for a first batch, unless each arm has given a usable reply."""
_LONGEST_WAIT_SECONDS = 600.0
_ENVELOPE_BYTES = 1024


def patience_seconds(model: Model) -> float:
    """How long a file or a batch's results may be missing before that means anything."""
    return max(VISIBLE_WITHIN_SECONDS, min(2 * model.poll_seconds, 120.0))


def listing_seconds(model: Model) -> float:
    """How long the provider's list must lack a batch before its requests are bought again."""
    return max(6 * VISIBLE_WITHIN_SECONDS, min(10 * model.poll_seconds, 600.0))


class SubmissionLimits:
    """Learns from refusals how large a batch may be, and when to submit again."""

    def __init__(self, model: Model, api: BatchApi) -> None:
        self.most_requests = min(model.batch_requests, api.most_requests)
        self.most_bytes = api.most_bytes - _ENVELOPE_BYTES
        self.halted: Stop | None = None
        """Why nothing more may be submitted. What is already out is still collected."""
        self.last_failure: str | None = None
        """The last reason to wait, until a batch brings answers again."""
        self._poll_seconds = model.poll_seconds
        self._stated_tokens = float(model.batch_queued_tokens or math.inf)
        self._queue_tokens = self._stated_tokens
        self._failures = 0
        self._failing_since: float | None = None
        self._not_before = 0.0

    def room(self, queued_tokens: int) -> float:
        """The tokens that a new batch may hold. A sliver of the queue is not worth a batch."""
        room = self._queue_tokens - queued_tokens
        return room if room >= self._queue_tokens / 4 else 0

    def wait_seconds(self) -> float:
        return max(0.0, self._not_before - time.monotonic())

    def stalled_seconds(self) -> float:
        return 0.0 if self._failing_since is None else time.monotonic() - self._failing_since

    def back_off(self, reason: str, at_least_s: float | None = None, *, probing: bool) -> None:
        """`probing` is for a provider that is down, which is cheap to ask and should be soon."""
        longest = 10.0 if probing else _LONGEST_WAIT_SECONDS
        backoff = min(min(self._poll_seconds, 1.0) * 2 ** min(self._failures, 20), longest)
        self._not_before = time.monotonic() + max(backoff, min(at_least_s or 0.0, 3600.0))
        self._failures += 1
        self._failing_since = self._failing_since or time.monotonic()
        self.last_failure = reason

    def batch_failed(
        self, reply: ParsedReply, lines: int, tokens: int, queued_tokens: int, *, probing: bool
    ) -> None:
        """A batch failed as a whole, behind `queued_tokens` of our own."""
        reason = reply.reason or reply.outcome
        if reply.outcome == "fatal":
            self.halted = Stop(reason, Reason.REFUSED)
        elif reply.outcome == "rejected":
            # Trying a smaller one is free, and tells if size was why.
            self.most_requests = min(self.most_requests, max(1, lines // 4))
            if lines == 1:
                self.halted = Stop(f"the provider refuses every batch ({reason})", Reason.REFUSED)
        elif reply.outcome == "throttled":
            self._queue_tokens = min(self._queue_tokens, queued_tokens or tokens / 2)
            self.back_off(reason, reply.retry_after_s, probing=False)
        else:
            self.back_off(reason, reply.retry_after_s, probing=probing)

    def served(self, tokens: int) -> None:
        # Others share the queue, so what was learnt may be too low: each full wave adds half.
        self._queue_tokens = min(self._stated_tokens, self._queue_tokens + tokens / 2)
        self._failures, self._failing_since, self.last_failure, self._not_before = (
            0,
            None,
            None,
            0.0,
        )

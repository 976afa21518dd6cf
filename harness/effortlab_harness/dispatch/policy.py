"""What a failure means, for live calls and Batch lines alike: retry, wait, reject or stop.

A request is rejected only when others show that the fault is its own. A fault that would hit any
request costs none of them anything. The senders gather the evidence, and nothing here does I/O.
"""

import math
import random
from dataclasses import dataclass

from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.recorder import Unusable
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.standing import Reason
from effortlab_harness.providers.reply import REPLIES, Cause, ParsedReply

MOST_FAILURES = 8
"""With one call in ten failing at random, one request in a hundred million gets this many."""
MOST_UNEXPLAINED_FAILURES = 12
MOST_BILLED_FAILURES = 4
"""After that, a request gets one try in each later run."""
MOST_BILLED_PROBES = 16
"""Of a model that has yet to answer."""
FATAL_IN_A_ROW = 3
BLIP_SECONDS = 300.0
"""How long a model that has answered may be missing or untrusted before that is taken as final."""
REFUSALS_IN_A_ROW = 5
MANY_REFUSALS_IN_A_ROW = 30
"""For an arm that has been served, or refusals that a file sorted by length would bunch."""
UNUSABLE_TASKS = 100
UNUSABLE_BEFORE_REASKS = 20
"""After so many in a row, re-asks wait for a usable reply."""
QUICKEST_BILLED_SECONDS, SLOWEST_FREE_SECONDS = 0.5, 2.0
"""Between these, a failure counts as late if it took half as long as the model's replies do."""
FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5.0
DETACHED_WAIT_SECONDS = 60.0
"""How long a run that is meant to exit keeps trying a provider that will not have its work."""

_PROVIDER_WIDE = frozenset({429, 502, 503, 529})
_BUSY = frozenset({503, 529})
_AFTER_WORK = frozenset({504, 524})
_MAY_PASS = frozenset({None, 301, 302, 303, 307, 308, 403, 404, 405})
"""What a gateway gives while it is redeployed. None is a failure of TLS."""
_ABOUT_THE_PROMPT = (Cause.PROMPT_TOO_LONG, Cause.CONTENT_FILTERED)


@dataclass(frozen=True, slots=True)
class Retry:
    """Send the request again after this delay."""

    delay_s: float


@dataclass(frozen=True, slots=True)
class Defer:
    """Send it no more, and ask `on_deferred` once other requests have had their turn."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Leave it pending until the next run."""


@dataclass(frozen=True, slots=True)
class Reject:
    """Give the request up, since the fault is its own."""

    reason: str | None


@dataclass(frozen=True, slots=True)
class Stop:
    """Send nothing more to this model, and leave its work pending."""

    reason: str
    kind: Reason = Reason.FAULT


Decision = Retry | Defer | Wait | Reject | Stop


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
    billed_failures: int = 0
    """Those of them, and of earlier runs, that may have been billed. 0 if this one was not."""
    billed_probes: int = 0
    """Calls to a provider that is down which failed too, and may have been billed."""
    outage_seconds: float = 0.0
    refused_before: bool = False
    no_more_evidence: bool = False
    """Nothing is left to send that could show whether the provider works."""
    paid_for: bool = False
    """The provider counts it as answered."""

    @property
    def is_unreadable(self) -> bool:
        """A success or redirect status came with no reply in it."""
        began = self.reply.cause is Cause.STREAM_BROKEN
        return self.status is not None and self.status < 400 and not began


class FailurePolicy:
    """Decides what follows each failure of one model, from how its other calls have gone."""

    def __init__(self, progress: ModelProgress, outage_hours: float) -> None:
        self.has_answered = False
        """Whether the provider has served any call since this process started."""
        self._progress = progress
        self._outage_seconds = 3600 * outage_hours
        self._served: set[str] = set()
        self._reply_seconds = 0.0
        self._mean_retries = 0.0
        self._last_retries = 0

    @property
    def has_replies(self) -> bool:
        return bool(self._served)

    def on_success(self, effort: str, failures: int = 0, seconds: float = 0.0) -> None:
        """Note that a request was answered in so many `seconds`, after so many `failures`."""
        self.has_answered = True
        self._served.add(effort)
        self._reply_seconds += 0.1 * (seconds - self._reply_seconds)
        self._mean_retries += 0.1 * (failures - self._mean_retries)
        self._last_retries = failures

    def may_be_billed(self, reply: ParsedReply, status: int | None, seconds: float) -> bool:
        """Whether a call that reached the provider, and brought no token counts, may be billed."""
        if reply.outcome in REPLIES or reply.cause is Cause.STREAM_BROKEN:
            return True
        if reply.outcome != "failed":
            return False
        if status in _AFTER_WORK or (status is not None and status < 300):
            return True
        # A provider that says it is busy may well have queued the call first.
        late = SLOWEST_FREE_SECONDS if status in _BUSY else self._reply_seconds / 2
        return seconds >= min(max(late, QUICKEST_BILLED_SECONDS), SLOWEST_FREE_SECONDS)

    def must_wait(self, request: Request) -> bool:
        """Whether a request has cost so many failed calls that it is left for the next run."""
        return request.billed_failures >= MOST_BILLED_FAILURES and request.failures > 0

    def may_pass(self, status: int | None, outage_seconds: float) -> bool:
        """Whether a failure that would be final at the start of a run is worth waiting out."""
        return self.has_answered and status in _MAY_PASS and outage_seconds < BLIP_SECONDS

    def on_failure(self, failure: Failure) -> Decision:
        """Decide what becomes of a request whose attempt has failed."""
        reply = failure.reply
        if reply.outcome == "rejected":
            return self._on_refusal(failure)
        is_final = not self.may_pass(failure.status, failure.outage_seconds)
        if reply.outcome == "fatal" and failure.in_a_row >= FATAL_IN_A_ROW and is_final:
            return Stop(reply.reason or "the provider refuses every call", Reason.REFUSED)
        if failure.paid_for and failure.in_a_row >= FATAL_IN_A_ROW:
            # Sending them again would be billed again, and would end the same way.
            return Stop(f"no reply that was paid for can be read ({reply.reason})")
        if failure.is_unreadable and not self.has_answered and failure.in_a_row >= MOST_FAILURES:
            return Stop(
                f"the server's replies are not this provider's ({reply.reason}). Check base_url"
            )
        if failure.billed_probes >= MOST_BILLED_PROBES and not self.has_answered:
            return Stop(f"every call ends with no answer, and {_advice(reply.reason)}")
        if failure.billed_failures >= MOST_BILLED_FAILURES:
            return Wait()
        if self._should_reject(failure):
            return Reject(reply.reason or f"HTTP {failure.status}")
        backoff = min(
            FIRST_BACKOFF_SECONDS * 2 ** min(failure.failures, 8), LONGEST_BACKOFF_SECONDS
        )
        return Retry(max(backoff * random.uniform(0.5, 1), min(reply.retry_after_s or 0.0, 10.0)))

    def on_deferred(self, effort: str, reason: str | None) -> Reject | Stop:
        """Reject a refused request if its arm has been served. Else the manifest is at fault."""
        return Reject(reason) if self._is_served(effort) else _all_refused(effort, reason)

    def on_unusable(
        self, effort: str, unusable: Unusable, *, before_reasks: bool = False
    ) -> Stop | None:
        """Stop a model whose replies all fail the check, before the whole job is paid for."""
        arm = self._progress.arms[effort]
        is_untried = before_reasks and not arm.valid + arm.repaired
        if unusable.tasks < min(UNUSABLE_TASKS, UNUSABLE_BEFORE_REASKS if is_untried else math.inf):
            return None
        return Stop(
            f'none of the last {unusable.tasks:,} tasks at effort "{effort}" got a usable reply '
            f"({unusable.reason}). Read a few with `effortlab show`, and correct the prompt, "
            "schema, check or max_output_tokens; stored replies are checked again for free",
            Reason.UNUSABLE,
        )

    def on_waiting(self, requests: int, reason: str | None) -> Stop:
        """Stop a model that has nothing left to send but requests that `Wait`."""
        some = f"{requests:,} requests" if requests > 1 else "1 request"
        return Stop(
            f"{some} ended with no answer in {MOST_BILLED_FAILURES} or more calls, and "
            f"{_advice(reason)}. Each later run tries once more"
        )

    def has_waited_enough(self, outage_seconds: float, *, detached: bool = False) -> bool:
        """Whether an outage has lasted so long that the model should stop."""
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
            return failure.isolated_failures >= _beyond_chance(self._mean_retries)
        enough = _beyond_chance(max(self._mean_retries, self._last_retries))
        if failure.isolated_failures:
            return failure.failures >= enough
        return (
            failure.status not in _PROVIDER_WIDE
            and failure.reply.outcome != "fatal"
            and self._is_served(failure.effort)
            and failure.failures >= max(enough, MOST_UNEXPLAINED_FAILURES)
        )


def _beyond_chance(retries: float) -> float:
    """The failures in a row that one good request in a hundred million has.

    `retries` is how many the latest answered requests needed. It is high in a brownout, and a
    request that always fails adds nothing to it.
    """
    failing = retries / (1 + retries)
    return math.log(1e-8) / math.log(failing) if failing > 0.1 else MOST_FAILURES


def _advice(reason: str | None) -> str:
    return (
        f"each call may be billed ({reason}). If calls are cut for their length, raise the "
        'timeout that cuts them, lower the effort, or set delivery = "batch"'
    )


def _all_refused(effort: str, reason: str | None) -> Stop:
    return Stop(
        f'the provider refuses every request at effort "{effort}" ({reason})',
        Reason.REFUSED,
    )

"""Track the order of a model's calls, to tell one request's failure from the provider's."""

from collections import defaultdict
from dataclasses import dataclass

from effortlab_harness.dispatch.consecutive import ConsecutiveFailures
from effortlab_harness.dispatch.policy import MOST_BILLED_FAILURES, Failure, FailurePolicy
from effortlab_harness.dispatch.request import Request
from effortlab_harness.providers.reply import ParsedReply


@dataclass(slots=True)
class Position:
    """A call's place in each sequence that is watched for failures in a row."""

    number: int
    in_model: int | None
    """None for a request that has failed while others did not: it says nothing of the provider."""
    in_arm: int | None


class CallHistory:
    """Counts a model's failures in a row, as evidence for the failure policy."""

    def __init__(self, policy: FailurePolicy) -> None:
        self._policy = policy
        self._calls = 0
        self._last_success = 0
        self._fatal = ConsecutiveFailures()
        self._unreadable = ConsecutiveFailures()
        self._refusals: dict[str, ConsecutiveFailures] = defaultdict(ConsecutiveFailures)
        self._last_prompt: dict[str, int] = {}

    def sending(self, request: Request) -> Position:
        """Number a call as it leaves."""
        effort = request.arm.effort
        self._calls += 1
        # Further generations of one prompt are no fresh evidence.
        repeated = request.prompt_slot == self._last_prompt.get(effort)
        self._last_prompt[effort] = request.prompt_slot
        is_suspect = request.isolated_failures or request.billed_failures >= MOST_BILLED_FAILURES
        return Position(
            self._calls,
            None if is_suspect else self._fatal.next(),
            None if repeated else self._refusals[effort].next(),
        )

    def succeeded(self, position: Position) -> None:
        self._last_success = max(self._last_success, position.number)

    def failed(
        self, request: Request, position: Position, reply: ParsedReply, status: int | None
    ) -> Failure:
        """Count a failure against its request, and describe it for the policy."""
        failure = Failure(reply, request.arm.effort, status, refused_before=request.refusals > 0)
        if reply.outcome == "rejected":
            if position.in_arm and not self._policy.is_own_refusal(failure):
                failure.in_a_row = self._refusals[failure.effort].add(position.in_arm)
            return failure
        request.failures += 1
        if request.failed_call is not None and self._last_success > request.failed_call:
            request.isolated_failures += 1
        request.failed_call = position.number
        failure.failures, failure.isolated_failures = request.failures, request.isolated_failures
        if position.in_model and reply.outcome == "fatal":
            failure.in_a_row = self._fatal.add(position.in_model)
        elif position.in_model and failure.is_unreadable:
            failure.in_a_row = self._unreadable.add(position.in_model)
        return failure

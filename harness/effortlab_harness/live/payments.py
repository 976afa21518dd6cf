"""Count a live call against the budget while it is out, and store its result with its price."""

from dataclasses import dataclass
from datetime import datetime

from effortlab_harness.dispatch.budget import Hold
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.request import Request
from effortlab_harness.live.history import Position
from effortlab_harness.live.replicas import Replica
from effortlab_harness.providers.reply import REPLIES, ParsedReply
from effortlab_harness.providers.streams.guard import is_past
from effortlab_harness.transport.pool import Fault, Reply


@dataclass(slots=True)
class Call:
    """One request on its way to a server, with what it holds of the limits and the budget."""

    request: Request
    attempt: str
    sent_at: float
    position: Position
    replica: Replica
    in_replica: int | None
    in_quota: int
    tokens: float
    output_tokens: float
    hold: Hold
    unsent: Fault | None
    """Why it cannot leave after all."""
    size: int
    may_be_billed: bool = False


class Payments:
    """Keeps the budget and the journal true to what one model's calls may have cost."""

    def __init__(self, context: Context) -> None:
        self._state, self._policy, self._budget, self._recorder = context

    def _worst_case_usd(self, request: Request, output_tokens: int) -> float:
        """The most that a call can cost which has written so much, its output limit or not."""
        usd, arm = self._budget.worst_case_usd(request), request.arm
        if arm.pricing and output_tokens > arm.model.max_output_tokens:
            return max(usd, arm.pricing.worst_case_usd(request.size, output_tokens, batch=False))
        return usd

    def afford(self, call: Call, output_tokens: int) -> bool:
        """Hold more of the cap for a stream that has passed its output limit, if there is room."""
        more = self._worst_case_usd(call.request, output_tokens) - call.hold.usd
        if self._budget.cap_usd is None or more <= 0:
            return True
        if not self._budget.reserve(more):
            return False
        call.hold.usd += more
        self._recorder.hold(call.attempt, self._state.model.name, more)
        self._recorder.journal.flush()
        return True

    def record(
        self, call: Call, result: Reply | Fault, now: float, received_at: datetime
    ) -> ParsedReply:
        """Read a call's result, store it with its price, and settle its part of the budget."""
        arm, seconds = call.request.arm, now - call.sent_at
        status = body = request_id = None
        if isinstance(result, Reply):
            status = result.status
            body = self._state.redact(result.body, is_error=status >= 300)
            reply = arm.decode(status, result.headers, body, call.request.prompt)
            if reply.outcome not in REPLIES and status < 300:
                body = self._state.redact(body)
                reply = arm.decode(status, result.headers, body, call.request.prompt)
            if request_id := arm.request_id(result.headers):
                request_id = self._state.redact(request_id.encode(), is_error=False).decode()
            is_priced = reply.usage or reply.stated_usd is not None
            unconfirmed = not is_priced and self._policy.may_be_billed(reply, status, seconds)
        else:
            fatal = result.kind == "untrusted"
            reply = ParsedReply("fatal" if fatal else "failed", reason=result.reason)
            unconfirmed = (
                result.begun
                or result.kind == "timeout"
                or (result.kind == "cut" and self._policy.may_be_billed(reply, None, seconds))
            )
        call.may_be_billed = unconfirmed or bool(
            reply.usage.output_tokens if reply.usage else reply.stated_usd
        )
        seen_tokens = reply.seen_tokens
        worst_usd = self._worst_case_usd(call.request, seen_tokens) if unconfirmed else 0.0
        charged_usd = self._recorder.record(
            call.attempt,
            call.request.key,
            arm,
            status,
            body,
            reply,
            received_at,
            seconds=seconds,
            first_token_seconds=result.first_token_s if isinstance(result, Reply) else None,
            request_id=request_id,
            unconfirmed_usd=worst_usd or None,
        )
        self._budget.release(call.hold, charged_usd)
        if reply.usage and arm.pricing:
            self._budget.learn(arm, reply.usage, charged_usd, call.hold.usd)
        elif arm.pricing and is_past(seen_tokens, arm.model.max_output_tokens):
            usd = arm.pricing.worst_case_usd(0, seen_tokens, batch=False)
            self._budget.expect_overrun(arm.model.name, usd)
        return reply

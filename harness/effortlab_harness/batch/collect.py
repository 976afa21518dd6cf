"""Storing an ended batch's results. They are joined by id alone, and each is stored once."""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import orjson

from effortlab_harness.batch.limits import SubmissionLimits
from effortlab_harness.batch.registry import Batch, BatchRegistry, Line
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.policy import Defer, Failure, Reject, Stop
from effortlab_harness.providers.batch.base import BatchApi, Remote, Result
from effortlab_harness.providers.documents import count, parse, table
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.reply import REPLIES, ParsedReply

_LINE_STATUS = 400
"""Stands for any error on a line: it is never a gateway's passing fault."""


class Collection:
    """Stores a batch's results as they are read. They are judged later."""

    def __init__(
        self,
        context: Context,
        api: BatchApi,
        registry: BatchRegistry,
        batch: Batch,
        lines: dict[str, Line],
    ) -> None:
        self._state, self._policy, self._budget, self._recorder = context
        self._api = api
        self._registry = registry
        self._batch = batch
        self._answered = {line.effort for line in lines.values() if line.stored_outcome in REPLIES}
        self._waiting = {key: line for key, line in lines.items() if line.stored_outcome is None}
        self.replies = sum(line.stored_outcome in REPLIES for line in lines.values())
        # Stored last, in case the same id comes again with an answer that was paid for.
        self._errors: dict[str, tuple[Result, ParsedReply]] = {}
        self._never_ran: set[str] = set()

    def take_line(self, raw: bytes) -> None:
        self.take(table(parse(raw)))

    def take(self, document: dict[str, Any]) -> None:
        result = self._api.result(document)
        if result.key is None or result.key not in self._waiting:
            return
        if not result.ran:
            self._never_ran.add(result.key)
            return
        reply = self._state.arms[0].interpret(result.status, {}, result.document)
        if reply.outcome in REPLIES:
            self.replies += 1
            self._answered.add(self._waiting[result.key].effort)
            line = self._waiting[result.key]
            self._policy.on_success(line.effort, line.failures)
            self._record(line, result, reply, reply.usage is None)
        else:
            self._errors[result.key] = result, reply

    def unseen(self, remote: Remote) -> int:
        """How many replies the provider says it made that have not turned up."""
        absent = len(self._absent())
        if remote.succeeded is None:
            return absent if remote.complete else 0
        return max(0, min(remote.succeeded - self.replies - self._unreadable(), absent))

    def _unreadable(self) -> int:
        return sum(result.succeeded for result, _ in self._errors.values())

    def _absent(self) -> list[Line]:
        return [
            line
            for key, line in self._waiting.items()
            if key not in self._errors and key not in self._never_ran
        ]

    def finish(self, remote: Remote, limits: SubmissionLimits, queued_tokens: int) -> str | None:
        """Store what brought no reply, and tell `limits`. Returns a remark for the record."""
        unseen, absent = self.unseen(remote), self._absent()
        whole = self._assign_errors(remote)
        failures = []
        for key, (result, reply) in self._errors.items():
            if line := self._waiting.get(key):
                unpriced = result.succeeded and reply.usage is None
                attempt = self._record(line, result, reply, unpriced)
                failures.append((line, attempt, self._failure(line, reply, result.succeeded)))
        # Of a batch that was cut short, only as many lines as the provider counts can be billed.
        missing = absent if remote.complete else absent[:unseen]
        lost = ParsedReply(
            "failed", reason=f"the batch ended ({remote.state}) with no result for this line"
        )
        for place, line in enumerate(missing):
            if line.key in self._waiting:
                attempt = self._record(line, None, lost, place < unseen)
                failures.append((line, attempt, self._failure(line, lost, False)))
        for line in self._waiting.values():
            self._registry.settle(self._batch, line.worst_usd, 0.0)

        self._decide(failures, limits)
        if whole:
            batch = self._batch
            limits.batch_failed(whole, batch.lines, batch.tokens, queued_tokens, probing=False)
        elif self.replies:
            limits.served(self._batch.tokens)
        elif not failures and self._batch.state != "cancelling":
            limits.back_off(f"a batch ended ({remote.state}) with nothing done", probing=False)
        if unseen:
            return f"{unseen:,} replies that may be billed were not returned, and are asked again"
        return whole.reason if whole else None

    def _assign_errors(self, remote: Remote) -> ParsedReply | None:
        """Turn validation errors that name a line into that line's; return any other error."""
        by_number = {line.number: line for line in self._waiting.values()} if remote.errors else {}
        whole = None
        for error in remote.errors:
            document = {"error": error}
            reply = failure(200, {}, document)
            line = by_number.get(count(error.get("line")) or 0)
            if line and reply.outcome == "rejected":
                self._errors[line.key] = Result(line.key, 400, document), reply
            else:
                whole = whole or reply
        return whole

    def _failure(self, line: Line, reply: ParsedReply, paid_for: bool) -> Failure:
        return Failure(
            reply,
            line.effort,
            _LINE_STATUS,
            failures=line.failures + 1,
            isolated_failures=int(bool(self.replies or line.failed_alone)),
            no_more_evidence=bool(self.replies or line.failed_alone or self._batch.lines <= 2),
            paid_for=paid_for,
        )

    def _decide(self, failures: list[tuple[Line, str, Failure]], limits: SubmissionLimits) -> None:
        """The other lines of a batch are the evidence on each one that failed."""
        alike = Counter((f.effort, f.reply.outcome, f.paid_for) for *_, f in failures)
        unexplained = None
        for line, attempt, failed in failures:
            reply = failed.reply
            if line.effort not in self._answered:
                failed.in_a_row = alike[line.effort, reply.outcome, failed.paid_for]
            if reply.outcome == "fatal" and not self.replies:
                limits.batch_failed(reply, self._batch.lines, 0, 0, probing=False)
            match self._policy.on_failure(failed):
                case Stop() as stop:
                    limits.halted = stop
                case Defer() | Reject():
                    # Its verdict needs its request, which comes with the next wave.
                    self._registry.deferred[line.key] = attempt, reply.reason
                case _ if not failed.isolated_failures:
                    unexplained = reply.reason
        if unexplained:
            limits.back_off(f"every line of a batch failed ({unexplained})", probing=False)

    def _record(
        self, line: Line, result: Result | None, reply: ParsedReply, may_be_billed: bool
    ) -> str:
        batch, attempt = self._batch, f"{self._batch.id}-{line.number}"
        charged_usd = self._recorder.record(
            attempt,
            line.key,
            self._state.arms[0],
            result.status if result else None,
            orjson.dumps(result.document) if result else None,
            reply,
            datetime.now(UTC),
            request_id=result.request_id if result else None,
            unconfirmed_usd=(may_be_billed and line.worst_usd) or None,
            batch=batch.id,
            buyer=(batch.run, batch.model, line.effort),
        )
        if reply.usage:
            self._budget.learn(self._state.arms[0], reply.usage, charged_usd, line.worst_usd)
        del self._waiting[line.key]
        self._registry.settle(self._batch, line.worst_usd, charged_usd)
        return attempt

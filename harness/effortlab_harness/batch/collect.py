"""Storing an ended batch's results. They are joined by id alone, and each is booked once."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import orjson

from effortlab_harness.batch.limits import Pace
from effortlab_harness.batch.registry import Batch, BatchBooks, Line
from effortlab_harness.dispatch.policy import LONG_REFUSAL_STREAK, STRIKES
from effortlab_harness.providers.batch.base import BatchApi, Remote, Result
from effortlab_harness.providers.documents import count, parse, table
from effortlab_harness.providers.failures import failure
from effortlab_harness.providers.reply import REPLIES, ParsedReply

if TYPE_CHECKING:
    from effortlab_harness.runner.model_runner import Lane


class Collection:
    """One pass over a batch's results. Replies are stored as they come; the survey judges them."""

    def __init__(
        self, lane: Lane, wire: BatchApi, books: BatchBooks, batch: Batch, lines: dict[str, Line]
    ) -> None:
        self._lane = lane
        self._wire = wire
        self._books = books
        self._batch = batch
        self._waiting = {key: line for key, line in lines.items() if line.booked is None}
        self.replies = sum(line.booked in REPLIES for line in lines.values())
        # Booked last, in case the same id comes again with an answer that was paid for.
        self._errors: dict[str, tuple[Result, ParsedReply]] = {}
        self._never_ran: set[str] = set()

    def take_line(self, raw: bytes) -> None:
        self.take(table(parse(raw)))

    def take(self, document: dict[str, Any]) -> None:
        result = self._wire.result(document)
        if result.key is None or result.key not in self._waiting:
            return
        if not result.ran:
            self._never_ran.add(result.key)
            return
        reading = self._lane.arms[0].interpret(result.status, {}, result.document)
        if reading.outcome in REPLIES:
            self.replies += 1
            self._book(self._waiting[result.key], result, reading, reading.usage is None)
        else:
            self._errors[result.key] = result, reading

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

    def finish(self, remote: Remote, pace: Pace, queued_tokens: int) -> str | None:
        """Book what brought no reply, and tell `pace`. Returns a remark for the batch's record."""
        unseen, absent = self.unseen(remote), self._absent()
        whole = self._blame_lines(remote)
        faults = []
        for key, (result, reading) in self._errors.items():
            if line := self._waiting.get(key):
                unpriced = result.succeeded and reading.usage is None
                faults.append((line, self._book(line, result, reading, unpriced), reading))
        # Of a batch that was cut short, only as many lines as the provider counts can be billed.
        missing = absent if remote.complete else absent[:unseen]
        lost = ParsedReply(
            "failed", reason=f"the batch ended ({remote.state}) with no result for this line"
        )
        for place, line in enumerate(missing):
            if line.key in self._waiting:
                faults.append((line, self._book(line, None, lost, place < unseen), lost))
        for line in self._waiting.values():
            self._books.settle(self._batch, line.worst_usd, 0.0)

        self._weigh(faults, pace)
        if not self.replies and self._unreadable() > 2:
            # Sending them again would be billed again, and would end the same way.
            pace.halted = (
                f"no reply in a batch that was paid for can be read ({faults[0][2].reason})"
            )
        if whole:
            self._failed_whole(whole, pace, queued_tokens)
        elif self.replies:
            pace.served(self._batch.tokens)
        elif not faults and self._batch.state != "cancelling":
            pace.hold_off(f"a batch ended ({remote.state}) with nothing done", probing=False)
        if unseen:
            return f"{unseen:,} replies that may be billed were not returned, and are asked again"
        return whole.reason if whole else None

    def _blame_lines(self, remote: Remote) -> ParsedReply | None:
        """Turn validation errors that name a line into that line's; return any other error."""
        by_number = {line.number: line for line in self._waiting.values()} if remote.errors else {}
        whole = None
        for error in remote.errors:
            document = {"error": error}
            reading = failure(200, {}, document)
            line = by_number.get(count(error.get("line")) or 0)
            if line and reading.outcome == "rejected":
                self._errors[line.key] = Result(line.key, 400, document), reading
            else:
                whole = whole or reading
        return whole

    def _weigh(self, faults: list[tuple[Line, str, ParsedReply]], pace: Pace) -> None:
        """Give up on a request only where others show that the fault is its own."""
        refusals, unexplained = 0, None
        for line, attempt, reading in faults:
            own_fault = self.replies or line.suspect or self._batch.lines <= 2
            if reading.outcome == "fatal":
                if not self.replies:
                    pace.halted = reading.reason
            elif reading.outcome == "rejected" or (own_fault and line.faults + 1 >= STRIKES):
                refusals += reading.outcome == "rejected"
                pace.hopeless[line.key] = attempt, reading.reason
            elif not (self.replies or line.suspect):
                unexplained = reading.reason
        if refusals >= LONG_REFUSAL_STREAK and refusals == self._batch.lines:
            pace.halted = f"the provider refuses every request of a batch ({faults[0][2].reason})"
        elif unexplained:
            pace.hold_off(f"every line of a batch failed ({unexplained})", probing=False)

    def _failed_whole(self, reading: ParsedReply, pace: Pace, queued_tokens: int) -> None:
        reason = reading.reason or reading.outcome
        if reading.outcome == "throttled":
            pace.overflowed(self._batch.tokens, queued_tokens, reason, None)
        elif reading.outcome == "rejected":
            pace.refused(self._batch.lines, reason)
        elif reading.outcome == "fatal":
            pace.halted = reason
        else:
            pace.hold_off(f"a batch failed ({reason})", probing=False)

    def _book(
        self, line: Line, result: Result | None, reading: ParsedReply, may_be_billed: bool
    ) -> str:
        batch, attempt = self._batch, f"{self._batch.id}-{line.number}"
        charged_usd = self._lane.run.books.record(
            attempt,
            line.key,
            self._lane.arms[0],
            result.status if result else None,
            orjson.dumps(result.document) if result else None,
            reading,
            datetime.now(UTC),
            request_id=result.request_id if result else None,
            unconfirmed_usd=(may_be_billed and line.worst_usd) or None,
            batch=batch.id,
            buyer=(batch.run, batch.model, line.effort),
        )
        del self._waiting[line.key]
        self._books.settle(self._batch, line.worst_usd, charged_usd)
        return attempt

"""Writing down every attempt with its price, and every verdict.

Records are queued. Whoever is about to send a call, check a reply or read the store flushes first.
"""

import base64
import itertools
import secrets
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import orjson

from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.dispatch.request import Request
from effortlab_harness.job import Attachment, Repair, Verdict
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import REPLIES, ParsedReply
from effortlab_harness.store.journal import Sink
from effortlab_harness.store.raw_replies import reply_columns

_WORTH_A_POINTER = 1000
_WORTH_A_REASK = frozenset({"answered", "empty"})
_PIECE_BYTES = 3 * 2**12
"""DuckDB reads 2,048 rows at a time, however long, so a file is stored in small pieces."""
_FEEDBACK = "That reply cannot be used: {}\nGive the whole answer again, corrected."
_FEEDBACK_ON_CALLS = "Those calls cannot be run: {}\nCall the tools again, corrected."


@dataclass(slots=True)
class Unusable:
    """An arm's latest tasks in a row whose first reply was invalid."""

    tasks: int = 0
    reason: str | None = None


class Recorder:
    """Writes a run's prompts, attempts and verdicts to the journal, and counts its progress."""

    def __init__(self, journal: Sink, progress: Progress, reasks: int, check_version: str):
        self.journal = journal
        self.run = progress.run
        self.progress = progress
        self.unusable: dict[Arm, Unusable] = defaultdict(Unusable)
        self.judged_until: dict[str, datetime] = {}
        """By model. An earlier reply that is judged once more says nothing new about its arm."""
        self.files_stored: set[str] = set()
        self._reasks = reasks
        self._check_version = check_version
        self._prefix = secrets.token_hex(8)
        self._numbers = itertools.count(1)
        self._prompts_stored = bytearray()

    @property
    def write_error(self) -> str | None:
        """Set when the disk is failing or nearly full, after which nothing may be bought."""
        return self.journal.fault

    def new_attempt(self) -> str:
        return f"{self._prefix}-{next(self._numbers)}"

    def store_prompt(self, request: Request) -> None:
        """Record the prompt before its request leaves, unless it is stored already."""
        slot, stored = request.prompt_slot, self._prompts_stored
        if slot >= len(stored):
            stored.extend(bytes(slot + 4096 - len(stored)))
        if request.new_prompt and not stored[slot]:
            for file in request.task.prompt.attachments:
                self._store_file(file)
            stored[slot] = 1
            self.journal.queue("prompts", {"prompt_hash": request.new_prompt, **_text_of(request)})
        if request.feedback:
            told = {"asked_at": datetime.now(UTC), "message": request.feedback[-1]["content"]}
            self.journal.queue("feedback", {"run": self.run, "key": request.key, **told})

    def _store_file(self, file: Attachment) -> None:
        if file.sha256 in self.files_stored:
            return
        data = file.read()
        starts = range(0, len(data), _PIECE_BYTES)
        row = {"sha256": file.sha256, "media_type": file.media_type, "pieces": len(starts)}
        for piece, start in enumerate(starts, 1):
            text = base64.b64encode(data[start : start + _PIECE_BYTES]).decode()
            self.journal.queue("files", {**row, "piece": piece, "body_base64": text})
        self.files_stored.add(file.sha256)

    def hold(self, attempt: str, model: str, usd: float) -> None:
        """Record the most that a call can cost, before it leaves."""
        self.journal.queue(
            "holds", {"attempt": attempt, "run": self.run, "model": model, "usd": usd}
        )

    def record(
        self,
        attempt: str,
        key: str,
        arm: Arm,
        status: int | None,
        body: bytes | None,
        reply: ParsedReply,
        received_at: datetime,
        *,
        seconds: float | None = None,
        first_token_seconds: float | None = None,
        request_id: str | None = None,
        unconfirmed_usd: float | None = None,
        batch: str | None = None,
        buyer: tuple[str, str, str] | None = None,
    ) -> float:
        """Store an attempt with its price, and return what it takes from the buyer's budget.

        `buyer` is the (run, model, effort) that paid, where that is not this run and arm.
        """
        run, model, effort = buyer or (self.run, arm.model.name, arm.effort)
        row = {
            "attempt": attempt,
            "key": key,
            "run": run,
            "model": model,
            "effort": effort,
            "batch": batch,
            "received_at": received_at,
            "seconds": seconds,
            "first_token_seconds": first_token_seconds,
            "status": status,
            "outcome": reply.outcome,
            "reason": reply.reason,
            "served_model": reply.served_model,
            "applied_effort": reply.applied_effort,
            "request_id": request_id,
            "unconfirmed_usd": unconfirmed_usd,
            **reply_columns(body, reply.text, reply.reasoning),
        }
        if reply.logprobs:
            row["logprobs"] = orjson.dumps(reply.logprobs).decode()
        if reply.turn:
            row["turn"] = reply.turn
        cost = reply.stated_usd
        if usage := reply.usage:
            row["input_tokens"] = usage.input_tokens
            row["cached_tokens"] = usage.cached_tokens
            row["cache_write_tokens"] = usage.cache_write_tokens
            row["output_tokens"] = usage.output_tokens
            row["reasoning_tokens"] = usage.reasoning_tokens
            cost = arm.cost_usd(usage, received_at, batch is not None)
            row["cache_saved_usd"] = arm.cache_saved_usd(usage, received_at, batch is not None)
        elif cost is None and arm.pricing and reply.outcome not in REPLIES:
            cost = 0.0
        row["cost_usd"] = cost
        self.journal.queue("attempts", row)
        if run == self.run:
            self.progress.simulated |= (reply.served_model or "").startswith("simulated")
            self.progress.unconfirmed_usd += unconfirmed_usd or 0.0
            if cost is not None and (shown := self.progress.models.get(model)):
                shown.cost_usd = (shown.cost_usd or 0.0) + cost
        return (cost or 0.0) + (unconfirmed_usd or 0.0)

    def judge(
        self,
        request: Request,
        attempt: str,
        reply: ParsedReply,
        received_at: datetime,
        *,
        counts: bool = True,
    ) -> str | None:
        """Judge a stored reply and return the task's new state, or None if it is to be asked again.

        A reply from before an amendment reopened the task does not `count` against its re-asks.
        """
        deadline = request.task.deadline
        if deadline and received_at >= deadline:
            return self.miss(request)
        verdict = _verdict(request, reply)
        if verdict.state == "invalid" and request.feedback is not None:
            request.feedback = _feedback(reply, verdict.reason) or request.feedback
        is_news = received_at > self.judged_until.get(request.arm.model.name, received_at)
        if verdict.state != "invalid":
            if is_news:
                self.unusable.pop(request.arm, None)
        elif not counts:
            return None
        else:
            if is_news and not request.replies:
                unusable = self.unusable[request.arm]
                unusable.tasks, unusable.reason = unusable.tasks + 1, verdict.reason
            request.replies += 1
            if reply.outcome in _WORTH_A_REASK and request.replies <= self._reasks:
                return None
        return self._decide(
            request,
            verdict.state,
            attempt,
            verdict.reason,
            verdict.text,
            verdict.repairs,
            verdict.tool_calls,
        )

    def reject(self, request: Request, attempt: str | None, reason: str | None) -> str:
        return self._decide(request, "rejected", attempt, reason)

    def miss(self, request: Request) -> str:
        return self._decide(request, "missed", None, "no answer was stored before the deadline")

    def _decide(
        self,
        request: Request,
        state: str,
        attempt: str | None,
        reason: str | None,
        text: str | None = None,
        repairs: tuple[Repair, ...] = (),
        tool_calls: str | None = None,
    ) -> str:
        self.journal.queue(
            "verdicts",
            {
                "run": self.run,
                "key": request.key,
                "decided_at": datetime.now(UTC),
                "state": state,
                "attempt": attempt,
                "reason": reason and _storable(reason),
                "check_version": self._check_version,
                "repairs": [{"rule": r.rule, "detail": _storable(r.detail)} for r in repairs]
                or None,
                "text": text and _storable(text),
                "tool_calls": tool_calls,
            },
        )
        arm = self.progress.models[request.arm.model.name].arms[request.arm.effort]
        setattr(arm, state, getattr(arm, state) + request.weight)
        return state


def _text_of(request: Request) -> dict[str, object]:
    """A long prompt that is a cell of its input row points there, so as not to be stored twice."""
    messages, cells = request.task.prompt.messages, request.task.input
    if request.input_digest and cells and len(messages) == 1:
        for name, cell in cells.items():
            is_long = type(cell) is str and len(cell) >= _WORTH_A_POINTER and type(name) is str
            if is_long and list(messages[0].items()) == [("role", "user"), ("content", cell)]:
                pointer = "/" + name.replace("~", "~0").replace("/", "~1")
                return {"input_digest": request.input_digest, "input_pointer": pointer}
    return {"messages": messages}


def _verdict(request: Request, reply: ParsedReply) -> Verdict:
    if reply.outcome != "answered":
        return Verdict("invalid", reason=reply.reason or reply.outcome)
    return request.task.judge(reply.text, reply.turn)


def _feedback(reply: ParsedReply, why: str | None) -> tuple[dict[str, str], ...]:
    """Show the model its reply and what was wrong. Calls go as text: bad ones cannot go back."""
    said, advice = reply.text, _FEEDBACK
    if reply.turn:
        calls = orjson.loads(reply.turn)["tool_calls"]
        said = "\n".join(f"Called {call['name']} with {call['arguments']}" for call in calls)
        advice = _FEEDBACK_ON_CALLS
    if not said:
        return ()
    told = _storable(advice.format(why))
    return {"role": "assistant", "content": said}, {"role": "user", "content": told}


def _storable(text: str) -> str:
    """A check may quote half a surrogate pair from a reply, which no store can hold."""
    return text.encode(errors="replace").decode()

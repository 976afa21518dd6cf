"""What the Batch APIs share: files on disk, and jobs that work through them in any order."""

import asyncio
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

import orjson
from aiohttp import web

from effortlab_harness.simulator.account import Account, refusing_malformed
from effortlab_harness.simulator.dialects.base import Dialect
from effortlab_harness.simulator.question import Json, Refusal, require
from effortlab_harness.simulator.service import Disconnect

_TICK_SECONDS = 0.01

State = Literal["running", "completed", "failed", "expired", "cancelled"]


@dataclass(slots=True)
class Batch:
    """One submitted batch and how far it has come."""

    id: str
    input_file: str
    details: Json
    """What only this provider records, such as labels."""
    model: str | None = None
    created_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    state: State = "running"
    cancelling: bool = False
    lines: int = 0
    tokens: int = 0
    succeeded: int = 0
    failed: int = 0
    unfinished: int = 0


def new_id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:24]


class Queue(ABC):
    """Works through one provider's batches.

    Batches are saved in `folder`, so a simulator started there later still knows them.
    """

    max_lines: int
    max_bytes: int
    expiry_keeps_finished = True

    def __init__(self, account: Account, dialect: Dialect, folder: Path) -> None:
        self.account = account
        self.dialect = dialect
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        saved = (Batch(**orjson.loads(path.read_bytes())) for path in folder.glob("*.json"))
        self.batches = {batch.id: batch for batch in sorted(saved, key=lambda b: b.created_at)}
        self._workers: list[asyncio.Task[None]] = []
        for batch in self.batches.values():
            if batch.state == "running":
                self._workers.append(asyncio.create_task(self._work(batch)))

    @abstractmethod
    def routes(self) -> list[web.RouteDef]: ...

    @abstractmethod
    def split(self, line: Json) -> tuple[str, Json]:
        """An input line's id and request body."""

    @abstractmethod
    def result(self, line_id: str, outcome: Json | Refusal | State) -> Json | None:
        """The output line for a reply, an error, or a request that the batch's end cut off."""

    def dialect_of(self, batch: Batch) -> Dialect:
        return self.dialect

    def results_file(self, batch: Batch, *, succeeded: bool = True) -> str:
        return f"batch-{batch.id}"

    def path(self, file_id: str) -> Path:
        if not file_id.replace("-", "").replace("_", "").isalnum():
            raise Refusal("not_found", f"No such file: {file_id}")
        return self.folder / f"{file_id}.jsonl"

    def find_file(self, file_id: str) -> Path:
        path = self.path(file_id)
        if not path.exists() or self._is_new(path.stat().st_mtime):
            raise Refusal("not_found", f"No such file: {file_id}")
        return path

    def find(self, batch_id: str) -> Batch:
        batch = self.batches.get(batch_id)
        if batch is None or self._is_new(batch.created_at):
            raise Refusal("not_found", f"No batch found with id '{batch_id}'.")
        return batch

    def page(self, after: str | None, size: str | int) -> tuple[list[Batch], bool]:
        """The batches that follow `after`, newest first, and whether there are more."""
        with refusing_malformed():
            listed = [b for b in reversed(self.batches.values()) if not self._is_new(b.created_at)]
            start = [batch.id for batch in listed].index(after) + 1 if after else 0
            end = start + int(size)
        return listed[start:end], end < len(listed)

    def _is_new(self, created_at: float) -> bool:
        hidden_for = self.account.luck.faults.invisible_seconds
        return hidden_for > 0 and time.time() < created_at + hidden_for

    def inspect(self, batch: Batch, check: Callable[[Json], None] | None = None) -> None:
        """Count a new batch's lines and tokens, and refuse a file that breaks the rules."""
        path = self.path(batch.input_file)
        require(path.stat().st_size <= self.max_bytes, f"Over {self.max_bytes} bytes.")
        seen = set()
        with refusing_malformed(), path.open("rb") as file:
            for _, raw in _lines(file):
                line = orjson.loads(raw)
                line_id, body = self.split(line)
                require(isinstance(line_id, str) and isinstance(body, dict), "Malformed line.")
                require(line_id not in seen, f"The custom_id '{line_id}' is not unique.")
                seen.add(line_id)
                if check:
                    check(line)
                batch.tokens += self._tokens(batch, body)
        batch.lines = len(seen)
        most = self.account.luck.faults.batch_lines or self.max_lines
        require(0 < batch.lines <= most, f"A batch holds 1 to {most} requests.")

    def _tokens(self, batch: Batch, body: Json) -> int:
        try:
            return self.account.read(self.dialect_of(batch), body, batch.model).input_tokens
        except Refusal:
            return 0

    def check_room(self, batch: Batch) -> None:
        """Refuse a batch that would pass the limit on queued tokens."""
        limit = self.account.luck.faults.queued_tokens
        queued = sum(
            other.tokens
            for other in self.batches.values()
            if other.state == "running" and other.model == batch.model
        )
        if limit is not None and queued + batch.tokens > limit:
            raise Refusal("too_many_tokens", f"Enqueued token limit reached. Limit: {limit:,}.")

    def accept(self, batch: Batch) -> None:
        """Save a new batch and start to work on it."""
        self.account.check_funds()
        mishap = self.account.luck.draw("create_failed", "create_dropped")
        if mishap == "create_failed":
            raise Refusal("server_error", "The server had an error creating the batch.")
        self.batches[batch.id] = batch
        self.account.ledger.batches.append(batch.id)
        self._save(batch)
        if batch.state == "running":
            self._workers.append(asyncio.create_task(self._work(batch)))
        if mishap == "create_dropped":
            raise Disconnect

    def remove(self, batch: Batch) -> None:
        batch.cancelling = True
        del self.batches[batch.id]
        (self.folder / f"{batch.id}.json").unlink()

    def results_ready(self, batch: Batch) -> bool:
        lag = self.account.luck.faults.result_lag_seconds
        return batch.ended_at is not None and time.time() >= batch.ended_at + lag

    async def download(self, request: web.Request, file_id: str) -> web.StreamResponse:
        path = self.path(file_id)
        owner = next((batch for batch in self.batches.values() if batch.id in file_id), None)
        if not path.exists() or (owner and not self.results_ready(owner)):
            raise Refusal("not_found", f"No such file: {file_id}")
        self.account.ledger.downloads += 1
        size = path.stat().st_size
        if owner and (share := self.account.luck.faults.results_share) < 1:
            lines = path.read_bytes().splitlines(keepends=True)
            size = sum(map(len, lines[: int(share * len(lines))]))
        left = size // 2 if self.account.luck.draw("download_cut") else size
        cut = left < size
        response = web.StreamResponse(headers={"content-type": "application/octet-stream"})
        response.content_length = size
        await response.prepare(request)
        with path.open("rb") as file:
            while chunk := file.read(min(left, 1 << 18)):
                await response.write(chunk)
                left -= len(chunk)
        if cut:
            raise Disconnect
        return response

    def _save(self, batch: Batch) -> None:
        draft = self.folder / f"{batch.id}.draft"
        draft.write_bytes(orjson.dumps(batch))
        draft.replace(draft.with_suffix(".json"))

    async def _work(self, batch: Batch) -> None:
        luck = self.account.luck
        expires_after = batch.lines // 2 if self.expiry_keeps_finished else 0
        expiring = luck.draw("expired")
        end: State = "completed"
        outputs = [self.path(self.results_file(batch, succeeded=ok)) for ok in (True, False)]
        for path in outputs:
            path.write_bytes(b"")
        with (
            self.path(batch.input_file).open("rb") as source,
            # These may be one file, so each line is appended whole.
            outputs[0].open("ab", buffering=0) as replies,
            outputs[1].open("ab", buffering=0) as errors,
        ):
            offsets = [offset for offset, _ in _lines(source)]
            luck.random.shuffle(offsets)
            for done, offset in enumerate(offsets):
                if end == "completed":
                    await self._wait_for_turn(batch, done)
                    if batch.cancelling:
                        end = "cancelled"
                    elif expiring and done >= expires_after:
                        end = "expired"
                source.seek(offset)
                line_id, body = self.split(orjson.loads(source.readline()))
                for named, outcome in self._serve(batch, line_id, body, end):
                    if line := self.result(named, outcome):
                        file = replies if isinstance(outcome, dict) else errors
                        file.write(orjson.dumps(line) + b"\n")
        batch.state, batch.ended_at = end, time.time()
        if batch.id in self.batches:
            self._save(batch)

    async def _wait_for_turn(self, batch: Batch, done: int) -> None:
        if done % 32 == 0:
            await asyncio.sleep(0)
        share = (done + 1) / batch.lines
        while not batch.cancelling:
            faults = self.account.luck.faults
            due = batch.created_at + faults.batch_seconds * share
            if share <= faults.batch_progress and time.time() >= due:
                return
            await asyncio.sleep(_TICK_SECONDS)

    def _serve(
        self, batch: Batch, line_id: str, body: Json, end: State
    ) -> list[tuple[str, Json | Refusal | State]]:
        if end != "completed":
            batch.unfinished += 1
            return [(line_id, end)]
        mishap = self.account.luck.draw(
            "line_failed", "line_missing", "line_garbled", "line_repeated", "line_unknown"
        )
        dialect = self.dialect_of(batch)
        try:
            if mishap in ("line_failed", "line_missing"):
                raise Refusal("server_error", "The server had an error processing this request.")
            require(not body.get("stream"), "A batch cannot be streamed.")
            question = self.account.read(dialect, body, batch.model)
            fate = "garbage" if mishap == "line_garbled" else None
            completion = self.account.complete(
                question, dialect.question_alone(body), batch=batch.id, fate=fate
            )
            reply = {"unexpected": True} if fate else dialect.reply(question, completion)
        except Refusal as refusal:
            batch.failed += 1
            return [] if mishap == "line_missing" else [(line_id, refusal)]
        batch.succeeded += 1
        extra = {"line_repeated": [line_id], "line_unknown": [new_id("stranger_")]}
        return [(named, reply) for named in (line_id, *extra.get(mishap or "", ()))]


def _lines(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    offset = 0
    for line in file:
        if line.strip():
            yield offset, line
        offset += len(line)

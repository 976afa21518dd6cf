"""What the store knows of batches, and which of them this process follows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import anyio
from filelock import FileLock

from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.request import Backlog
from effortlab_harness.log import log
from effortlab_harness.providers.reply import REPLIES
from effortlab_harness.store.layout import try_lock

OpenState = Literal["submitting", "submitted", "cancelling", "unaccounted"]


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Line(NamedTuple):
    """One request in a batch."""

    number: int
    key: str
    effort: str
    worst_usd: float
    stored_outcome: str | None = None
    """The outcome of its attempt, if that is already stored."""
    failures: int = 0
    """How often this request has failed in earlier batches."""
    failed_alone: bool = False
    """Whether it has failed in a batch in which others were answered."""


@dataclass(slots=True, eq=False)
class Batch:
    """An open batch that this process follows."""

    id: str
    run: str
    model: str
    created_at: datetime
    lines: int
    tokens: int
    file: str | None
    account: str
    state: OpenState = "submitting"
    remote_id: str | None = None
    remote_state: str | None = None
    missing_since: float | None = None
    """When the provider first failed to show it, or its results."""
    misses: int = 0
    candidates: list[str] = field(default_factory=list)
    """Unlabelled batches at the provider, one of which may be this one."""


class BatchRegistry:
    """Writes each batch's life into the store, and locks those that this process follows."""

    def __init__(self, context: Context, backlog: Backlog, *, detach: bool) -> None:
        self.open: list[Batch] = []
        """The batches that are followed for this model."""
        self.unaccounted: dict[str, str] = {}
        """By batch, why it was given up on."""
        self.deferred: dict[str, tuple[str, str | None]] = {}
        """By key, the attempt and reason of each request that should not be sent again."""
        self.changed = False
        """Whether requests have been settled or freed since the backlog was last refreshed."""
        self.sent = 0
        """How many requests of that backlog have gone into batches."""
        self.account = hashlib.sha256(f"effortlab {context.state.auth.key}".encode()).hexdigest()[
            :8
        ]
        self._state, self._policy, self._budget, self._recorder = context
        self._backlog = backlog
        self._detach = detach
        self._journal = context.recorder.journal
        self._run = context.recorder.run
        self._locks: dict[str, FileLock] = {}
        self._remote_ids: set[str] | None = None

    def is_own(self, batch: Batch) -> bool:
        return batch.run == self._run

    async def adopt(self) -> bool:
        """Take up this run's open batches, and other runs' that hold requests that it wants.

        Returns whether any request is still unsettled from a batch that passed its deadline.
        """
        batches, was_overdue = await anyio.to_thread.run_sync(self._read_open)
        for batch in batches:
            if batch.id not in self._locks and batch.id not in self.unaccounted:
                self._follow(batch)
        return was_overdue

    def _read_open(self) -> tuple[list[Batch], bool]:
        state, backlog = self._state, self._backlog
        where = {"endpoint": state.arms[0].endpoint, "model_id": state.model.model}
        here = "endpoint = $endpoint AND model_id = $model_id"
        whose = {"run": self._run}
        with backlog.connect() as con:
            rows = con.execute(
                f"""SELECT batch, run, model, created_at, lines, tokens, file, account,
                    state, remote_id, remote_state
                FROM batches
                JOIN (SELECT batch, tokens, file, account FROM log_batches) USING (batch)
                WHERE is_open AND {here} AND (run = $run OR batch IN (
                    SELECT batch FROM open_batch_keys SEMI JOIN ({backlog.wanted}) USING (key)))
                ORDER BY created_at""",
                where | whose,
            ).fetchall()
            overdue = con.execute(
                f"""FROM log_batch_lines
                SEMI JOIN (FROM log_batch_events WHERE state = 'cancelling') USING (batch)
                SEMI JOIN ({backlog.wanted}) USING (key)
                ANTI JOIN (FROM log_verdicts WHERE run = $run) USING (key) LIMIT 1""",
                whose,
            ).fetchone()
        return [Batch(*row) for row in rows], overdue is not None

    async def remote_ids(self) -> set[str]:
        """The provider's batches that the store knows, and so are not one that it has lost."""

        def read() -> set[str]:
            with self._backlog.connect() as con:
                return {row[0] for row in con.execute("SELECT remote_id FROM batches").fetchall()}

        if self._remote_ids is None:
            self._remote_ids = await anyio.to_thread.run_sync(read)
        return self._remote_ids

    async def lines_of(self, batch: Batch) -> dict[str, Line]:
        """Read a batch's lines, by key. Empty if it has been closed meanwhile."""

        def read() -> dict[str, Line]:
            with self._backlog.connect() as con:
                rows = con.execute(
                    """WITH lines AS (
                        FROM log_batch_lines SEMI JOIN (FROM batches WHERE is_open) USING (batch)
                        WHERE batch = $batch
                    ), history AS (
                        SELECT key, any_value(outcome) FILTER (batch = $batch) AS stored,
                            count(*) FILTER (outcome IN ('failed', 'throttled')) AS failures,
                            bool_or(outcome IN ('failed', 'throttled') AND batch IN (
                                SELECT batch FROM log_attempts
                                WHERE batch IS NOT NULL AND outcome IN $replies
                            )) AS failed_alone
                        FROM log_attempts SEMI JOIN lines USING (key)
                        WHERE batch IS NOT NULL GROUP BY key
                    )
                    SELECT line, key, effort, worst_usd, stored, coalesce(failures, 0),
                        coalesce(failed_alone, false)
                    FROM lines LEFT JOIN history USING (key) ORDER BY line""",
                    {"batch": batch.id, "replies": sorted(REPLIES)},
                ).fetchall()
            return {row[1]: Line(*row) for row in rows}

        return await anyio.to_thread.run_sync(read)

    async def record_intent(
        self, batch_id: str, lines: Sequence[Line], tokens: int, file: str | None
    ) -> Batch:
        """Write a batch down, safe from a power cut. Check the journal's `fault` afterwards."""
        model = self._state.model
        batch = Batch(
            batch_id, self._run, model.name, utc_now(), len(lines), tokens, file, self.account
        )
        self._follow(batch)
        for number, key, effort, worst_usd, *_ in lines:
            row = {"line": number, "key": key, "effort": effort, "worst_usd": worst_usd}
            self._journal.append("batch_lines", {"batch": batch_id, **row})
        self._journal.append(
            "batches",
            {
                "batch": batch_id,
                "run": batch.run,
                "model": batch.model,
                "endpoint": self._state.arms[0].endpoint,
                "model_id": model.model,
                "created_at": batch.created_at,
                "lines": batch.lines,
                "tokens": tokens,
                "file": file,
                "account": batch.account,
            },
        )
        self.sent += batch.lines
        self._recorder.progress.unconfirmed_usd += sum(line.worst_usd for line in lines)
        await anyio.to_thread.run_sync(self._journal.sync)
        return batch

    def settle(self, batch: Batch, held_usd: float, charged_usd: float) -> None:
        """Replace the worst case of some lines by their charge, if this run is the buyer."""
        if self.is_own(batch):
            self._budget.settle(held_usd, charged_usd)
            self._recorder.progress.unconfirmed_usd -= held_usd

    def note(self, batch: Batch, state: OpenState, remote_id: str, remote_state: str) -> None:
        if (state, remote_id, remote_state) != (batch.state, batch.remote_id, batch.remote_state):
            batch.state, batch.remote_id, batch.remote_state = state, remote_id, remote_state
            if self._remote_ids is not None:
                self._remote_ids.add(remote_id)
            self._event(batch, state, None)

    async def close(
        self, batch: Batch, state: Literal["collected", "unsent"], reason: str | None = None
    ) -> None:
        # Were this record to outlive a power cut that its results did not, they would be lost.
        await anyio.to_thread.run_sync(self._journal.sync)
        self._event(batch, state, reason)
        self._leave(batch)
        self.changed = True

    def give_up(self, batch: Batch, reason: str) -> None:
        """Stop following a batch. Its requests stay claimed, and later runs look for it again."""
        self.unaccounted[batch.id] = reason
        self._event(batch, "unaccounted", reason)
        self._leave(batch)
        self.changed = True

    def leave_all(self) -> None:
        for batch in list(self.open):
            self._leave(batch)

    def _event(self, batch: Batch, state: str, reason: str | None) -> None:
        facts = {"state": state, "remote_id": batch.remote_id, "remote_state": batch.remote_state}
        row = {"batch": batch.id, "recorded_at": utc_now(), **facts, "reason": reason}
        self._journal.append("batch_events", row)
        shown = {name: value for name, value in {**facts, "why": reason}.items() if value}
        log("batch", model=self._state.model.name, batch=batch.id, lines=batch.lines, **shown)

    def _follow(self, batch: Batch) -> None:
        # Two models of one manifest can share an endpoint, and `release` may be typed at any time.
        lock = self._backlog.layout.lock("batch", batch.id)
        if try_lock(lock):
            self._locks[batch.id] = lock
            self.open.append(batch)
            self._budget.calls_out += self._settles_a_hold(batch)

    def _leave(self, batch: Batch) -> None:
        self.open.remove(batch)
        self._locks.pop(batch.id).release()
        self._budget.calls_out -= self._settles_a_hold(batch)
        self._state.wakeup.notify()

    def _settles_a_hold(self, batch: Batch) -> bool:
        return self.is_own(batch) and not self._detach

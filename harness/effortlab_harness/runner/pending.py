"""Finding what a model still lacks, and judging the replies that are already paid for."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from effortlab_harness.dispatch.progress import ModelProgress
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.request import Request
from effortlab_harness.job import Job
from effortlab_harness.providers.arm import Arm
from effortlab_harness.providers.reply import REPLIES, ParsedReply
from effortlab_harness.runner.backlog_rows import COLUMNS, BacklogRow, build_requests
from effortlab_harness.runner.listing import Listing
from effortlab_harness.runner.revision_rules import rules_of
from effortlab_harness.store.database import Connection, file_literal, literal

_REPLIES = ", ".join(map(literal, sorted(REPLIES)))


@dataclass(frozen=True, slots=True)
class PendingRequests:
    """Compares a run's listing with the store, to find the requests that it still has to buy."""

    job: Job
    arms: Sequence[Arm]
    listing: Listing
    recorder: Recorder
    started_at: datetime
    limit: int | None
    sample: int | None = None
    feedback: dict[str, Any] = field(default_factory=dict)
    """By key, for stored replies that are to be asked for again."""

    def find(self, con: Connection, progress: ModelProgress, path: Path) -> tuple[int, int]:
        """Count the model's requests into `progress`, settle what is free, and list the rest.

        Returns how many were listed in `path`, and how many more are in open batches.
        """
        self._find_open(con, progress)
        [(open_count,)] = con.execute("SELECT count(*) FROM unsettled").fetchall()
        if not open_count:
            return 0, 0
        whole_files = con.execute("SELECT sha256 FROM log_files WHERE piece = pieces").fetchall()
        self.recorder.files_stored.update(sha256 for (sha256,) in whole_files)
        self._add_history(con)
        self._judge_stored(con, path.with_suffix(".settled"))
        [(claimed,)] = con.execute(
            "DELETE FROM backlog WHERE key IN (SELECT key FROM open_batch_keys)"
        ).fetchall()
        [(count,)] = con.execute(
            f"COPY (SELECT {COLUMNS} FROM backlog ORDER BY refusals > 0, position, arm) "
            f"TO {literal(path)} (FORMAT csv, HEADER true)"
        ).fetchall()
        con.execute("DROP TABLE backlog")
        return count, claimed

    def build(self, rows: Iterable[BacklogRow]) -> Iterator[Request]:
        return build_requests(self.job, self.arms, rows, self.feedback)

    def _find_open(self, con: Connection, progress: ModelProgress) -> None:
        """Count each arm's states, and leave the pending requests in the table `unsettled`."""
        values: dict[str, Any] = {
            "run": self.recorder.run,
            "model": progress.name,
            "started": self._started,
        }
        unanswered = "'pending'"
        if (due := self.job.due()) is not None:
            names = ["id", "model", "effort", "variant", "generation"]
            if not isinstance(due, str):
                values |= {f"due_{name}": column for name, column in due.items()}
                names = list(due)
                due = "SELECT " + ", ".join(f"unnest($due_{n}::VARCHAR[]) AS {n}" for n in names)
            keys = f"SELECT key FROM {self.listing.table} SEMI JOIN ({due})"
            later = "'skipped'" if self.job.facts().get("rest_skipped") else "NULL"
            unanswered = (
                f"if(l.key IN ({keys} USING ({', '.join(names)})), 'pending', "
                f"coalesce(nullif(state, 'pending'), {later}))"
            )
        con.execute(
            f"""CREATE OR REPLACE TEMP TABLE unsettled AS
            SELECT position, arm, weight, prompt_slot, standing, own_key,
                CASE WHEN standing = 'pending' THEN input_digest END AS input_digest,
                CASE WHEN standing = 'pending' THEN key END AS key,
                CASE WHEN standing = 'pending' THEN prompt_hash END AS prompt_hash,
                (state IS NOT DISTINCT FROM 'rejected')::INT AS isolated_failures
            FROM (
                SELECT l.*, state,
                    CASE WHEN coalesce(state, 'pending') = 'pending'
                        OR (state = 'rejected' AND decided_at < $started)
                        THEN {unanswered} ELSE state END AS standing
                FROM {self.listing.table} AS l LEFT JOIN {rules_of(self.job).verdicts}
                WHERE l.model = $model AND weight > 0
            ) WHERE standing IS NOT NULL""",
            values,
        )
        for arm in progress.arms.values():
            arm.requests = arm.valid = arm.repaired = arm.invalid = arm.rejected = 0
            arm.missed = arm.skipped = 0
        counts = con.execute("SELECT arm, standing, sum(weight) FROM unsettled GROUP BY ALL")
        for index, state, count in counts.fetchall():
            arm = progress.arms[self.arms[index].effort]
            arm.requests += count
            if state != "pending":
                setattr(arm, state, count)
        con.execute(
            "DELETE FROM unsettled WHERE standing <> 'pending' "
            "OR position >= ? AND position < coalesce(?, position + 1)",
            [self.limit, self.job.follow_ups_from()],
        )
        if self.sample:
            con.execute(f"DELETE FROM unsettled WHERE NOT {self.listing.in_sample(self.sample)}")

    @property
    def _started(self) -> datetime:
        return self.started_at.replace(tzinfo=None)

    @property
    def _attempts(self) -> str:
        """SQL for the attempts that count: a job that gives no feedback takes no reply to any."""
        if self.job.gives_feedback:
            return "log_attempts"
        return """(FROM log_attempts AS a ANTI JOIN log_feedback AS f
            ON f.key = a.key AND f.run = a.run AND f.asked_at <= a.received_at)"""

    def _add_history(self, con: Connection) -> None:
        """Turn `unsettled` into the table `backlog`, with counts of the earlier attempts."""
        con.execute(
            f"""CREATE OR REPLACE TEMP TABLE backlog AS
            WITH reopened AS (
                SELECT key, max(decided_at) AS reopened_at FROM log_verdicts
                WHERE run = $run AND state = 'pending' GROUP BY key
            ), history AS (
                SELECT key, any_value(reopened_at) AS reopened_at,
                    bool_or(outcome IN ({_REPLIES})) AS has_replies,
                    count(*) FILTER (
                        outcome IN ({_REPLIES}) AND received_at > coalesce(reopened_at, '-infinity')
                    ) AS replies,
                    count(*) FILTER (outcome = 'rejected') AS refusals,
                    count(*) FILTER (outcome NOT IN ({_REPLIES}) AND received_at >= $started)
                        AS failures,
                    count(*) FILTER (
                        outcome NOT IN ({_REPLIES}) AND (unconfirmed_usd > 0 OR cost_usd > 0)
                    ) AS billed_failures
                FROM {self._attempts} SEMI JOIN unsettled USING (key)
                LEFT JOIN reopened USING (key)
                GROUP BY key
            )
            SELECT position, arm, key, weight, prompt_slot, isolated_failures, reopened_at,
                has_replies, own_key, input_digest,
                CASE WHEN prompt_hash NOT IN (SELECT prompt_hash FROM log_prompts)
                    THEN prompt_hash END AS new_prompt,
                coalesce(replies, 0) AS replies, coalesce(refusals, 0) AS refusals,
                coalesce(failures, 0) AS failures, coalesce(billed_failures, 0) AS billed_failures
            FROM unsettled LEFT JOIN history USING (key)""",
            {"run": self.recorder.run, "started": self._started},
        )
        con.execute("DROP TABLE unsettled")

    def _judge_stored(self, con: Connection, settled_keys: Path) -> None:
        """Judge the replies that another run bought, a batch brought, or a kill left unjudged."""
        if not con.execute("SELECT 1 FROM backlog WHERE has_replies LIMIT 1").fetchone():
            return
        from effortlab_harness.store.results import with_texts  # Arrow is slow to import.

        stored = with_texts(
            con,
            f"""SELECT {COLUMNS}, attempt, outcome, reason, received_at,
                received_at > coalesce(reopened_at, '-infinity')
            FROM (FROM backlog WHERE has_replies) JOIN {self._attempts} USING (key)
            WHERE outcome IN ({_REPLIES}) ORDER BY position, arm, received_at, attempt""",
            settled_keys.parent,
        )
        width = len(BacklogRow._fields)
        replies: dict[str, list[tuple[Any, ...]]] = {}

        def rows() -> Iterator[BacklogRow]:
            for cells, group in itertools.groupby(stored, key=lambda cells: cells[:width]):
                row = BacklogRow._make(cells)._replace(replies=0, refusals=0)
                replies[row.key] = [cells[width:] for cells in group]
                yield row

        with settled_keys.open("w", encoding="ascii") as file:
            for request in self.build(rows()):
                for attempt, outcome, reason, received_at, counts, *said in replies.pop(
                    request.key
                ):
                    reply = ParsedReply(outcome, said[0], reason=reason, turn=said[1])
                    moment = received_at.replace(tzinfo=UTC)
                    if self.recorder.judge(request, attempt, reply, moment, counts=counts):
                        file.write(f"{request.key}\n")
                        self.feedback.pop(request.key, None)
                        break
                    if request.feedback:
                        self.feedback[request.key] = request.feedback
        if settled_keys.stat().st_size:
            con.execute(
                f"DELETE FROM backlog WHERE key IN (FROM read_csv({file_literal(settled_keys)}, "
                "header = false, columns = {key: 'VARCHAR'}, hive_partitioning = false))"
            )
        settled_keys.unlink()

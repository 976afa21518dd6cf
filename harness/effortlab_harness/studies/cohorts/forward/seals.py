"""Extending a run's hash chain over the tasks that have been settled since its last link."""

import hashlib
from datetime import UTC, datetime, timedelta
from typing import Any

from effortlab_harness.store.database import Connection

GENESIS = "0" * 64
_EPOCH = datetime.fromtimestamp(0, UTC)

# A sealed task is never sealed again, or an edit would be laundered. The exception is a rejected
# one, which has no answer, and which a second run before the open asks again.
_UNSEALED = """
    WITH sealed AS (
        SELECT id, model, effort, arg_max(state, number) AS was FROM seals WHERE run = $run
        GROUP BY ALL
    ), due AS (
        SELECT *, (labels ->> 'formation_date')::DATE AS formation_date,
            (labels ->> 'chunk')::INTEGER AS chunk
        FROM states LEFT JOIN sealed USING (id, model, effort)
        WHERE run = $run AND state <> 'pending'
            AND (was IS NULL OR (was = 'rejected' AND state <> was))
    ), chunks AS (
        SELECT formation_date, chunk,
            string_agg(asset || '=' || ticker, ' ' ORDER BY asset) AS names
        FROM members WHERE run = $run GROUP BY ALL
    )
    SELECT id, model, effort, due.state, due.key, due.labels,
        CASE WHEN due.state <> 'rejected' THEN epoch_us(a.received_at) END, names, a.text
    FROM due JOIN answers AS a USING (run, id, model, effort)
    LEFT JOIN chunks USING (formation_date, chunk) ORDER BY id, model, effort"""


def new_links(con: Connection, run: str, now: datetime) -> list[dict[str, Any]]:
    """Make the rows of `log_seals` that extend the chain over newly settled tasks."""
    number, previous = head(con, run)
    microseconds = (now - _EPOCH) // timedelta(microseconds=1)
    links = []
    for task, model, effort, state, *answer in con.execute(_UNSEALED, {"run": run}).fetchall():
        number, content = number + 1, _sha256(*answer)
        link = _sha256(previous, task, model, effort, state, microseconds, content)
        identity = {"run": run, "number": number, "id": task, "model": model, "effort": effort}
        hashes = {"content": content, "previous": previous, "link": link}
        links.append({**identity, "state": state, "sealed_at": now, **hashes})
        previous = link
    return links


def head(con: Connection, run: str) -> tuple[int, str]:
    """The chain's last link, and its number."""
    query = "SELECT number, link FROM seals WHERE run = ? ORDER BY number DESC LIMIT 1"
    number, link = con.execute(query, [run]).fetchone() or (0, GENESIS)
    return number, link


def _sha256(*lines: object) -> str:
    text = "\n".join("" if line is None else str(line) for line in lines)
    return hashlib.sha256(text.encode()).hexdigest()

"""All that a store knows of one request."""

from pathlib import Path
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.queries import records
from effortlab_harness.store.reader import connect

_CHOICES_SHOWN = 10


def history_of(store: Path, wanted: str) -> dict[str, Any]:
    """Read a request with its attempts.

    `wanted` is a key, the start of one, or the id of a task with a single request.
    """
    Layout(store).require()
    with connect(store) as con:
        key = _find_key(con, store, wanted)
        tasks = records(
            con,
            """SELECT run, id, model, effort, generation, state, reason, attempt, repairs,
                text AS repaired_text
            FROM states LEFT JOIN (SELECT run, key, repairs, text FROM verdicts) USING (run, key)
            WHERE key = ? ORDER BY ALL""",
            [key],
        )
        attempts = records(
            con,
            "SELECT * EXCLUDE (key, body_bytes) FROM attempts WHERE key = ? "
            "ORDER BY received_at, attempt",
            [key],
        )
        prompt = con.execute(
            "SELECT messages FROM prompts "
            "WHERE prompt_hash = (SELECT any_value(prompt_hash) FROM log_wanted WHERE key = ?)",
            [key],
        ).fetchone()
    return {
        "key": key,
        "tasks": [task | {"repairs": orjson.loads(task["repairs"] or "[]")} for task in tasks],
        "messages": orjson.loads(prompt[0]) if prompt else None,
        "attempts": attempts,
    }


def _find_key(con: Connection, store: Path, wanted: str) -> str:
    # An id comes first: "1" or "abc" would otherwise be taken for the start of some key.
    for source in (
        "wanted WHERE id = $text",
        "(SELECT key, run, id, model, effort FROM log_wanted UNION ALL BY NAME "
        "SELECT key, run, model, effort FROM log_attempts) WHERE starts_with(key, lower($text))",
    ):
        found = con.execute(
            "SELECT key, concat_ws(', ', min(run), min(id), min(model), min(effort)), "
            f"count(*) OVER () FROM {source} GROUP BY key ORDER BY 2, 1 LIMIT {_CHOICES_SHOWN}",
            {"text": wanted},
        ).fetchall()
        if len(found) == 1:
            return str(found[0][0])
        if found:
            choices = "".join(f"\n  {key[:16]}  {about!r}" for key, about, _ in found)
            raise InputError(f"{found[0][2]:,} requests match {wanted!r}. Give one key:{choices}")
    raise InputError(
        f"{store}: no request has the key or id {wanted!r}. "
        'List them with: effortlab sql "SELECT id, key FROM answers"'
    )

"""Keeping answers across an edit that cannot have changed them.

A key covers a request's whole body, so a higher output limit or another service tier gives a new
one. Such a request keeps its earlier key instead. The proof that nothing else differs is exact:
encoded with the earlier limit and neutral fields, it must give that key.
"""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from effortlab_harness.dispatch.key import task_key
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, Task
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.providers.fields import LIMIT_NAMES
from effortlab_harness.providers.reply import REPLIES
from effortlab_harness.runner.listing import EDITABLE_FIELDS, Listing
from effortlab_harness.runner.stored import with_tasks
from effortlab_harness.store.database import Connection, file_literal, literal, rows_of

_CANDIDATES = """
WITH replied AS (
    SELECT key, arg_max(outcome, received_at) = 'truncated' AS truncated,
        max(output_tokens) AS tokens
    FROM log_attempts WHERE outcome IN $replies GROUP BY key
), bought AS (SELECT key FROM replied UNION SELECT key FROM open_batch_keys
), candidates AS (
    SELECT DISTINCT l.position, l.arm, l.key AS own_key, w.key, e.earlier, w.row_fields,
        w.key IN (FROM bought) AS is_bought, l.key IN (FROM bought) AS own_is_bought,
        (w.key, l.model) IN (SELECT (key, model) FROM wanted WHERE run = $run) AS is_wanted
    FROM {listing} AS l
    JOIN (SELECT unnest(revisions) AS revision, * FROM (SELECT unnest($earlier, max_depth := 2)))
        AS e ON e.arm = l.arm
    JOIN log_wanted AS w ON (w.revision, w.model, w.effort, w.prompt_hash, w.generation)
        = (e.revision, e.model, e.effort, l.prompt_hash, l.generation)
    WHERE l.weight > 0 AND w.key NOT IN (SELECT key FROM {listing})
)
SELECT position, arm, own_key, key, earlier, row_fields, is_wanted, is_bought, truncated, tokens
FROM candidates LEFT JOIN replied USING (key)
-- A run keeps what it has. Otherwise it takes the key that is paid for.
WHERE if(is_wanted, is_bought OR NOT own_is_bought, is_bought AND NOT own_is_bought)
ORDER BY position"""


def carry_over(
    con: Connection, run: str, job: Job, arms: Sequence[Arm], listing: Listing
) -> Listing:
    """Give the listing the earlier key of each request that an edit has not changed."""
    places, earlier = _earlier_arms(con, arms, listing)
    if not places or _nothing_was_edited(con, arms, listing, places, earlier):
        return listing
    values = {"run": run, "earlier": places, "replies": sorted(REPLIES)}
    rows = rows_of(con, _CANDIDATES.format(listing=listing.table), values)
    pairs = listing.inputs.with_name(f"{listing.inputs.name}-carried.csv")
    with pairs.open("w", encoding="ascii") as file:
        file.writelines(_confirmed(job, arms, earlier, rows))
    if not pairs.stat().st_size:
        return listing
    out = pairs.with_suffix(".parquet")
    # One to one: requests that were separate samples must not come to share an answer.
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE carried AS
        SELECT own_key, key FROM (
            FROM read_csv({file_literal(pairs)}, header = false, hive_partitioning = false,
                columns = {{own_key: 'VARCHAR', key: 'VARCHAR', is_wanted: 'BOOLEAN'}})
            QUALIFY row_number() OVER (PARTITION BY own_key ORDER BY is_wanted DESC, key) = 1
        ) QUALIFY row_number() OVER (PARTITION BY key ORDER BY is_wanted DESC, own_key) = 1;
        COPY (
            SELECT l.* REPLACE (coalesce(c.key, l.key) AS key, c.own_key AS own_key)
            FROM {listing.table} AS l LEFT JOIN carried AS c ON c.own_key = l.key
        ) TO {literal(out)} (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 30000)"""
    )
    [(mixed,)] = con.execute("SELECT bit_xor(md5_number(own_key || key)) FROM carried").fetchall()
    con.execute("DROP TABLE carried")
    digest = hashlib.sha256(f"{listing.digest} {mixed}".encode()).hexdigest()[:16]
    return replace(listing, path=out, digest=digest)


def _nothing_was_edited(
    con: Connection,
    arms: Sequence[Arm],
    listing: Listing,
    places: Sequence[Mapping[str, Any]],
    earlier: Sequence[Arm],
) -> bool:
    """Whether every arm was always asked as it is now, and no row has ever set its own fields."""
    if any(earlier[p["earlier"]].model is not arms[p["arm"]].model for p in places):
        return False
    own = "SELECT 1 FROM {} WHERE row_fields IS NOT NULL"
    query = f"{own.format('log_wanted')} UNION ALL {own.format(listing.table)} LIMIT 1"
    return not con.execute(query).fetchall()


def _earlier_arms(
    con: Connection, arms: Sequence[Arm], listing: Listing
) -> tuple[list[dict[str, Any]], list[Arm]]:
    """Find where the store has asked each arm's model before, and rebuild the arm as it was."""
    places, earlier = [], []
    numbers: dict[tuple[int, bytes], int] = {}
    query = """SELECT list(revision), settings -> 'models', arms FROM log_revisions
        WHERE listing <> ? GROUP BY ALL"""
    for revisions, models, described in con.execute(query, [listing.digest]).fetchall():
        settings = {model["name"]: model for model in orjson.loads(models)}
        for (index, arm), was in itertools.product(enumerate(arms), orjson.loads(described)):
            if (was["endpoint"], was["model_id"], was["control"]) != (
                (arm.endpoint, arm.model.model, arm.control)
            ):
                continue
            stored = settings[was["model"]]
            edits = {
                "max_output_tokens": stored["max_output_tokens"],
                "fields": _swapped(arm.model.fields, stored["fields"]),
            }
            with suppress(InputError):  # Then it cannot have been asked that way.
                if (which := (index, orjson.dumps(edits))) not in numbers:
                    now = {name: getattr(arm.model, name) for name in edits}
                    is_same = orjson.dumps(now) == which[1]
                    made = [arm] if is_same else arms_of(arm.model.model_copy(update=edits))
                    earlier.append(next(one for one in made if one.effort == arm.effort))
                    numbers[which] = len(earlier) - 1
                place = {"revisions": revisions, "model": was["model"], "effort": was["effort"]}
                places.append({**place, "arm": index, "earlier": numbers[which]})
    return places, earlier


def _swapped(fields: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Put the earlier neutral fields and output limit in place of today's."""
    return {name: value for name, value in fields.items() if name not in EDITABLE_FIELDS} | {
        name: value for name, value in earlier.items() if name in EDITABLE_FIELDS
    }


def _confirmed(
    job: Job, arms: Sequence[Arm], earlier: Sequence[Arm], rows: Iterator[tuple[Any, ...]]
) -> Iterator[str]:
    for task, group in with_tasks(job, rows):
        for _, index, own_key, key, number, fields, wanted, bought, truncated, tokens in group:
            was = _limit_of(earlier[number], task, fields, key)
            if was is None:
                continue
            now = _limit(arms[index], task.prompt.fields)
            fits = now > was or (tokens is not None and tokens < now)
            if now == was or (bought and fits and not truncated):
                yield f"{own_key},{key},{wanted}\n"


def _limit_of(arm: Arm, task: Task, row_fields: str | None, key: str) -> int | None:
    """Find the output limit under which the task had that key, or None if it never had."""
    today = task.prompt.fields or {}
    # Format 1 did not record a row's fields, so there they may have been today's.
    for recorded in [orjson.loads(row_fields)] if row_fields else [today, {}]:
        fields = _swapped(today, recorded)
        with suppress(InputError):
            if task_key(arm, task, arm.encode(task.prompt._replace(fields=fields))) == key:
                return _limit(arm, fields)
    return None


def _limit(arm: Arm, fields: Mapping[str, Any] | None) -> int:
    asked = [value for name in LIMIT_NAMES if (value := (fields or {}).get(name))]
    return min([arm.model.max_output_tokens, *asked])

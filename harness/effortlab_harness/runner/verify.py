"""Checking that what a store derived still follows from what it was sent."""

import hashlib
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from effortlab_harness.dispatch.key import prompt_hash
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, Task
from effortlab_harness.manifest.model import Model
from effortlab_harness.providers.arm import Arm, arms_of
from effortlab_harness.runner.listing import Listing
from effortlab_harness.runner.stored import with_tasks
from effortlab_harness.store import checksums
from effortlab_harness.store.database import Connection, literal, rows_of
from effortlab_harness.store.raw_replies import is_intact


@dataclass(slots=True)
class Findings:
    """What a verification checked, found wrong, and could not check."""

    checked: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """How many records of each kind were recomputed."""
    faults: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """What is wrong, each with the keys that show it."""
    unchecked: list[str] = field(default_factory=list)


def finding_edits(
    con: Connection, run: str | None = None, ignore: Collection[str] = ()
) -> AbstractContextManager[Future[list[str]]]:
    """Find, beside a block, what has changed since it was stored: anywhere, or under one run."""
    return checksums.checking(con, _scopes(con, run), ignore)


def _scopes(con: Connection, run: str | None) -> list[str] | None:
    """List the runs and input parts whose rows a run's results rest on."""
    if run is None:
        return None
    query = """SELECT $run UNION SELECT digest FROM log_parts WHERE run = $run
        UNION SELECT run FROM log_attempts
        SEMI JOIN (FROM log_wanted WHERE run = $run) USING (key)"""
    return [scope for (scope,) in con.execute(query, {"run": run}).fetchall()]


def verify_store(con: Connection, run: str | None = None) -> Findings:
    """Check all that needs no manifest: digests, prompts, and answers against raw replies."""
    found = Findings()
    if not checksums.exist(con):
        found.unchecked.append("The store keeps no digests yet. Its next run records them.")
    with finding_edits(con, run) as edited:
        _verify_prompts(con, run, found)
        query = "SELECT run, settings -> 'models' FROM runs WHERE run = coalesce(?, run) ORDER BY 1"
        for name, models in con.execute(query, [run]).fetchall():
            _verify_replies(con, name, _readers(orjson.loads(models or "[]")), found)
    found.faults = defaultdict(list, {edit: [] for edit in edited.result()} | found.faults)
    return found


def _verify_prompts(con: Connection, run: str | None, found: Findings) -> None:
    query = """SELECT prompt_hash, encode(messages)
        FROM (SELECT DISTINCT prompt_hash FROM log_prompts) LEFT JOIN prompts USING (prompt_hash)
        SEMI JOIN (FROM log_wanted WHERE run = coalesce(?, run)) USING (prompt_hash)"""
    for name, messages in rows_of(con, query, [run]):
        found.checked["prompts"] += 1
        # DuckDB spells a few escapes and numbers otherwise than the JSON that was hashed.
        if prompt_hash(messages or b"") != name and _hash_of(messages) != name:
            found.faults["a prompt does not have its hash"].append(name)


def _hash_of(messages: bytes) -> str | None:
    with suppress(orjson.JSONDecodeError):
        return prompt_hash(orjson.dumps(orjson.loads(messages)))
    return None


def _readers(models: Sequence[dict[str, object]]) -> dict[str, Arm]:
    """An arm of each stored model. Its settings only choose the dialect here."""
    readers = {}
    for settings in models:
        with suppress(InputError, ValidationError):
            model = Model.model_validate(settings)
            readers[model.name] = arms_of(model)[0]
    return readers


def _verify_replies(con: Connection, run: str, readers: dict[str, Arm], found: Findings) -> None:
    """Check each answer against its raw reply. A text cut from the body has only to fit its CRC."""
    query = """SELECT s.model, s.key, s.key = a.key, status, encode(coalesce(body, '')), body_crc,
            CASE WHEN NOT holds_text OR a.turn IS NOT NULL THEN [a.text, a.turn] END
        FROM whole_attempts AS a JOIN (
            SELECT DISTINCT model, key, attempt FROM states
            WHERE run = ? AND state IN ('valid', 'repaired')
        ) AS s USING (attempt)"""
    unread = set()
    for model, key, is_own, status, body, body_crc, said in rows_of(con, query, [run]):
        if model not in readers:
            unread.add(model)
            continue
        found.checked["answers"] += 1
        if not is_own:
            found.faults[f'an answer of "{run}" was bought for another request'].append(key)
        reply = said and readers[model].decode(status or 200, {}, body)
        if not is_intact(body, body_crc) or (said and said != [reply.text, said[1] and reply.turn]):
            found.faults[f'an answer of "{run}" is not the text of its raw reply'].append(key)
    found.unchecked += [
        f'The replies of {model} in "{run}" were not read again: its settings no longer load.'
        for model in sorted(unread)
    ]


def verify_job(con: Connection, run: str, job: Job, listing: Listing, found: Findings) -> None:
    """Recompute each key from the job's inputs, and each verdict from its reply."""
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE relisted AS
        SELECT position, w.key, l.key = w.key AS follows FROM {listing.table} AS l
        JOIN (FROM wanted WHERE run = ?) AS w USING (id, model, effort, generation, variant)""",
        [run],
    )
    [(found.checked["keys"],)] = con.execute("SELECT count(*) FROM relisted").fetchall()
    for (key,) in con.execute("SELECT key FROM relisted WHERE NOT follows").fetchall():
        found.faults["a key does not follow from the manifest and its input files"].append(key)
    older = 0
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        for task, rows in _verdicts(con, run, job, Path(folder)):
            for _, key, state, repaired, calls, version, _, text, turn in rows:
                if version != job.check_version:
                    older += 1
                    continue
                found.checked["verdicts"] += 1
                verdict = task.judge(text, turn)
                hashes = (each and _md5(each) for each in (verdict.text, verdict.tool_calls))
                if (verdict.state, *hashes) != (state, repaired, calls):
                    found.faults["a verdict does not follow from its reply"].append(key)
    if older:
        found.unchecked.append(f"{older:,} verdicts came from another version of the reply check.")


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


def _verdicts(
    con: Connection, run: str, job: Job, folder: Path
) -> Iterator[tuple[Task, list[tuple[Any, ...]]]]:
    from effortlab_harness.store.results import with_texts  # Arrow is slow to import.

    # A repaired text goes by its hash, since the rows are sorted.
    query = f"""SELECT min(position) AS position, key, state, md5(v.text), md5(v.tool_calls),
            check_version, attempt
        FROM verdicts AS v JOIN relisted USING (key)
        WHERE run = {literal(run)} AND follows AND state IN ('valid', 'repaired', 'invalid')
            AND attempt IN (SELECT attempt FROM log_attempts WHERE outcome = 'answered')
        GROUP BY ALL ORDER BY position"""
    return with_tasks(job, with_texts(con, query, folder))

"""Recording what a run wants, as one atomic revision, before any of it is bought."""

import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.job import Job
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.input_rows import ROWS, InputRows
from effortlab_harness.runner.listing import Listing
from effortlab_harness.runner.protocol import (
    Revision,
    edits_since,
    latest_revision,
    settings_of,
    substantive_edits,
)
from effortlab_harness.runner.revision_rules import rules_of
from effortlab_harness.runner.snapshots import Snapshots
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.store.journal import Journal
from effortlab_harness.version import code_version

_IDENTITY = "id, model, effort, generation, variant"
_DETAILS = ("key", "prompt_hash", "labels", "input_row", "input_digest", "row_fields")
_ANSWERED = "state IN ('valid', 'repaired', 'invalid')"


@dataclass(frozen=True, slots=True)
class Changes:
    """How a listing differs from what the run wanted before, in requests."""

    added: int = 0
    removed: int = 0
    new_prompt: int = 0
    new_settings: int = 0
    answered_with_new_prompt: int = 0
    answered_with_new_settings: int = 0
    example: str | None = None


def compare(con: Connection, run: str, job: Job, listing: Listing) -> Changes:
    """Count how a listing differs from what the run wanted, leaving the rows in `changes`."""
    listed, wanted = (", ".join(f"{side}.{name}" for name in _DETAILS) for side in "lw")
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE changes AS
        SELECT {_IDENTITY}, {listed}, l.position, w.revision AS old_revision,
            l.prompt_hash <> w.prompt_hash AS new_prompt,
            l.prompt_hash = w.prompt_hash AND l.key <> w.key AS new_settings,
            {_ANSWERED} AS answered
        FROM {listing.table} AS l
        FULL JOIN (
            SELECT wanted.*, coalesce(state, 'pending') AS state
            FROM wanted LEFT JOIN verdicts USING (run, key) WHERE run = $run
        ) AS w USING ({_IDENTITY})
        WHERE ({listed}) IS DISTINCT FROM ({wanted})
            AND ({rules_of(job).revisable})""",
        {"run": run},
    )
    [counts] = con.execute(
        """SELECT count(*) FILTER (old_revision IS NULL), count(*) FILTER (key IS NULL),
            count(*) FILTER (new_prompt), count(*) FILTER (new_settings),
            count(*) FILTER (new_prompt AND answered), count(*) FILTER (new_settings AND answered),
            arg_min(id, position) FILTER (new_prompt)
        FROM changes"""
    ).fetchall()
    return Changes(*counts)


def register(
    con: Connection,
    journal: Journal,
    manifest: Manifest,
    job: Job,
    arms: Sequence[Arm],
    listing: Listing,
    *,
    accept_revised_data: bool,
    redo_invalid: bool,
) -> None:
    """Record a revision of the run, with its requests and inputs, unless nothing has changed."""
    run, now = manifest.name, datetime.now(UTC).replace(tzinfo=None)
    last = latest_revision(con, run)
    simulated = any(arm.simulated for arm in arms)
    if last and (last.design, last.simulated) != (manifest.design, simulated):
        raise InputError(
            f'{manifest.source}: this store already has another kind of run named "{run}". '
            "Change `name`, or use another --store."
        )
    if last and (why := job.refusal(run, last.facts)):
        raise InputError(f"{manifest.source}: {why}")
    relisted = last is not None and last.listing != listing.digest
    changes = compare(con, run, job, listing) if relisted else Changes()
    if last and not relisted:
        shutil.rmtree(listing.inputs / ROWS, ignore_errors=True)
    notes = _notes(last, manifest, job, changes) if last else {}
    if last and not accept_revised_data:
        _refuse_new_defaults(last, manifest, changes)
        _refuse_new_controls(last, manifest, arms, changes)
    if last and _is_revised_data(last, manifest, job, listing, changes):
        if not accept_revised_data:
            raise InputError(_revised_data_message(manifest, changes))
        notes.setdefault("substantive", []).append("revised input data was accepted")
    if kept := "substantive" in notes and _count_kept(con, listing):
        notes["substantive"].append(f"{kept:,} answers stand, which the edit cannot have changed")
    redone = _count_invalid(con, run) if redo_invalid else 0
    if redone:
        notes.setdefault("substantive", []).append(f"{redone:,} invalid tasks were reopened")
    snapshots = Snapshots(con, run, job)
    if snapshots.changed:
        notes.setdefault("data", []).append(snapshots.describe())
    facts = _json(dict(job.facts()))
    if last and not notes and not relisted and last.facts == orjson.loads(facts):
        return

    kind = (
        next((k for k in ("substantive", "transport") if k in notes), "data") if last else "first"
    )
    revision = secrets.token_hex(8)
    row = {
        "run": run,
        "revision": revision,
        "recorded_at": now,
        "protocol_version": last.protocol_version + (kind != "data") if last else 1,
        "change": kind,
        "detail": "; ".join(note for group in notes.values() for note in group),
        "design": manifest.design,
        "simulated": simulated,
        "manifest": manifest.text,
        "settings": _json(settings_of(manifest)),
        "hashes": _json(dict(job.hashes())),
        "inputs": _json(listing.file_hashes()),
        "facts": facts,
        "arms": _json(_describe_arms(arms)),
        "code_version": code_version(),
        "listing": listing.digest,
        "input_columns": (listing.inputs / "columns.json").read_text(encoding="utf-8"),
    }
    with journal.bundle() as folder:

        def save(table: str, query: str, values: dict[str, Any]) -> None:
            target = literal(folder / f"{table}.parquet")
            options = "FORMAT parquet, ROW_GROUP_SIZE 30000"
            con.execute(f"COPY ({query}) TO {target} ({options})", values)

        save("revisions", "SELECT " + ", ".join(f'${name} AS "{name}"' for name in row), row)
        if relisted or not last:
            save(
                "wanted",
                f"SELECT $run AS run, $revision AS revision, {_IDENTITY}, {', '.join(_DETAILS)} "
                f"FROM {'changes' if last else listing.table} WHERE key IS NOT NULL",
                {"run": run, "revision": revision},
            )
            _move_inputs(con, job, listing, folder)
        if relisted:
            save(
                "withdrawn",
                f"SELECT $run AS run, old_revision AS revision, {_IDENTITY} "
                "FROM changes WHERE old_revision IS NOT NULL",
                {"run": run},
            )
        if redone:
            save(
                "verdicts",
                "SELECT run, key, $now AS decided_at, 'pending' AS state "
                "FROM verdicts WHERE run = $run AND state = 'invalid'",
                {"run": run, "now": now},
            )
        snapshots.save(folder, now)
    con.execute("DROP TABLE IF EXISTS temp.changes")


def _move_inputs(con: Connection, job: Job, listing: Listing, bundle: Path) -> None:
    """A kept listing gives up its rows once. If the store has lost them, they are read again."""
    taken = bundle / "taken"
    try:
        rows = (listing.inputs / ROWS).rename(taken)
    except FileNotFoundError:
        lacking = con.execute(
            f"""FROM {listing.table} WHERE input_digest IS NOT NULL
            AND hash(input_digest) NOT IN (SELECT hash(digest) FROM log_inputs) LIMIT 1"""
        ).fetchall()
        with InputRows(taken) as again:
            for task in job.tasks() if lacking else ():
                again.add(task)
        rows = taken / ROWS
    for file in list(rows.iterdir()):
        file.rename(bundle / file.name)
    shutil.rmtree(taken)


def _json(value: object) -> str:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return orjson.dumps(value, default=str, option=options).decode()


def _describe_arms(arms: Sequence[Arm]) -> list[dict[str, Any]]:
    """Describe each arm for `runs.arms`. Its `rates` have a discount only if all arms share it."""
    alike = len({arm.pricing.delivery for arm in arms if arm.pricing}) == 1
    return [
        {
            "model": arm.model.name,
            "effort": arm.effort,
            "provider": arm.model.provider,
            "model_id": arm.model.model,
            "endpoint": arm.endpoint,
            "control": arm.control,
            "rates": arm.pricing.list_rates(discounted=alike) if arm.pricing else None,
        }
        for arm in arms
    ]


def _count_invalid(con: Connection, run: str) -> int:
    query = "SELECT count(*) FROM states WHERE run = ? AND state = 'invalid'"
    return int(con.execute(query, [run]).fetchall()[0][0])


def _count_kept(con: Connection, listing: Listing) -> int:
    return int(con.execute(f"SELECT count(own_key) FROM {listing.table}").fetchall()[0][0])


def _notes(last: Revision, manifest: Manifest, job: Job, changes: Changes) -> dict[str, list[str]]:
    """What changed since the last revision, in words, by kind of amendment."""
    notes: dict[str, list[str]] = {}
    for edit in edits_since(last, manifest):
        # A new default is substantive only through the prompts that it changes, counted below.
        notes.setdefault("data" if edit.kind == "default" else edit.kind, []).append(str(edit))
    hashes = job.hashes()
    for name in sorted({*hashes, *last.hashes}):
        if hashes.get(name) != last.hashes.get(name):
            notes.setdefault("substantive", []).append(f"{name} changed")
    for kind, count, what in (
        ("data", changes.added, "were added"),
        ("substantive", changes.removed, "were dropped"),
        (rules_of(job).new_prompt_is, changes.new_prompt, "have a new prompt"),
        ("substantive", changes.new_settings, "have new settings or a new endpoint"),
    ):
        if count:
            notes.setdefault(kind, []).append(f"{count:,} requests {what}")
    return notes


def _refuse_new_defaults(last: Revision, manifest: Manifest, changes: Changes) -> None:
    edits = [edit for edit in edits_since(last, manifest) if edit.kind == "default"]
    if edits and changes.answered_with_new_prompt:
        old = " and ".join(f"{e.key.rpartition('.')[2]} = {_json(e.before)}" for e in edits)
        raise InputError(
            f'{manifest.source}: "{manifest.name}" began under defaults that have since changed, '
            f"and {changes.answered_with_new_prompt:,} answered requests would be bought again. To "
            f"keep them, set {old} under [{edits[0].key.partition('.')[0]}]. To buy them under "
            "the new defaults, run with --accept-revised-data."
        )


def _refuse_new_controls(
    last: Revision, manifest: Manifest, arms: Sequence[Arm], changes: Changes
) -> None:
    """Refuse to buy an arm again because a release, and no edit, changed how its effort is sent."""
    if not changes.answered_with_new_settings:
        return
    sent = {(arm["model"], arm["effort"]): arm["control"] for arm in last.arms}
    edited = [edit.key for edit in substantive_edits(last, manifest)]
    for arm in arms:
        name, was = arm.model.name, sent.get((arm.model.name, arm.effort), arm.control)
        if was != arm.control and not any(key.startswith(f"models.{name}.") for key in edited):
            raise InputError(
                f'{manifest.source}: model "{name}" was asked at effort {arm.effort} with '
                f"{_json(was)}, and this release sends {_json(arm.control)}, so its answers would "
                f"be bought again. To keep them, give the old fields as "
                f"effort_fields.{arm.effort}. To buy them, run with --accept-revised-data."
            )


def _is_revised_data(
    last: Revision, manifest: Manifest, job: Job, listing: Listing, changes: Changes
) -> bool:
    if not (job.guards_revisions and changes.answered_with_new_prompt):
        return False
    edited = last.hashes != job.hashes() or any(
        edit.kind == "substantive" and edit.key.partition(".")[0] not in Manifest.model_fields
        for edit in edits_since(last, manifest)
    )
    templates = set(job.hashes().values())
    new_data = set(listing.file_hashes().values()) - set(last.inputs.values()) - templates
    return bool(new_data) or not edited


def _revised_data_message(manifest: Manifest, changes: Changes) -> str:
    return (
        f"{manifest.source}: the input data has changed for {changes.answered_with_new_prompt:,} "
        f'requests that are already answered (the first change is in "{changes.example}"), so '
        "they would be bought again. A fresh download often shifts adjusted prices. Restore the "
        "earlier files, or run with --accept-revised-data to buy them and record an amendment."
    )

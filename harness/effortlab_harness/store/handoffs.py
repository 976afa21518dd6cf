"""Keeps track of work whose records are outside the database, so that none is bought twice.

A handoff is written down before its first call, and closed once its records are home. A shard and
a Dask run each have one. So has every run for its own journal, with a marker file in that journal:
a database that has the open handoff and no marker beside it was parted from its journal.
"""

import hashlib
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from typing import Any, Literal

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.store.account import JOB, job_of
from effortlab_harness.store.database import Connection
from effortlab_harness.store.journal import Journal, encode, new_writer
from effortlab_harness.store.layout import Layout, is_held
from effortlab_harness.store.moved import LAST_MARKER, MARKER_SUFFIX, copied_from
from effortlab_harness.store.reader import connect


@dataclass(frozen=True, slots=True)
class Handoff:
    """Work that is out. The fields are those of `log_handoffs`."""

    run: str
    kind: Literal["journal", "store", "dask"]
    place: str
    part: str | None = None
    model: str | None = None
    usd: float = 0.0
    handoff: str = field(default_factory=lambda: secrets.token_hex(8))

    def row(self, state: Literal["out", "collected", "released"], **more: Any) -> dict[str, Any]:
        return {**asdict(self), "recorded_at": datetime.now(UTC), "state": state, **more}

    def marker(self, layout: Layout) -> Path:
        return layout.journal / f"{self.handoff}{MARKER_SUFFIX}"

    def is_going(self, layout: Layout) -> bool:
        """Whether its process is alive, as far as this machine can see."""
        there = Layout(self.place) if self.kind == "store" else layout
        with suppress(OSError):
            return there.journal.is_dir() and is_held(there.lock("run", self.run))
        return False

    def advice(self, layout: Layout) -> str:
        """Say where the work is, and how to collect or release it."""
        store, place = f"--store {quote(str(layout.database))}", quote(self.place)
        if self.kind == "dask":
            what = f'"{self.run}" has work out on the Dask cluster at {self.place}'
            collect = f"To collect it, run that manifest with --dask {place}"
        elif self.kind == "store":
            whose = f"Shard {self.part}" if self.part else "Another run"
            what = f'{whose} of "{self.run}" has work out in {self.place}'
            collect = f"When it has ended, merge it: `effortlab merge {place} {store}`"
        elif self.place == str(layout.database):
            what = (
                f"{layout.database} and its journal do not belong together, so answers are missing"
            )
            collect = f"Put back the newest database and its own {layout.journal.name} folder"
        else:
            what = f"{layout.database} was copied without its journal, which holds paid answers"
            collect = (
                f"Use {self.place}, copy it again together with its .journal folder, or merge it: "
                f"`effortlab merge {place} {store}`"
            )
        return (
            f"{what}. {collect}. To give that work up, and buy it again: "
            f"`effortlab release {self.handoff} {store}`"
        )


def open_handoffs(con: Connection) -> list[Handoff]:
    """Every handoff that the store has not seen closed, oldest first."""
    columns = ", ".join(column.name for column in fields(Handoff))
    rows = con.execute(f"SELECT {columns} FROM open_handoffs ORDER BY created_at").fetchall()
    return [Handoff(*row) for row in rows]


def closed_among(con: Connection, handoffs: Iterable[Handoff]) -> set[str]:
    query = "SELECT handoff FROM log_handoffs WHERE state <> 'out' AND handoff IN ?"
    ids = [each.handoff for each in handoffs]
    return {name for (name,) in con.execute(query, [ids]).fetchall()} if ids else set()


def lost_journals(con: Connection, layout: Layout) -> list[Handoff]:
    """The runs of this very store whose records are neither in the database nor beside it."""
    own = [each for each in open_handoffs(con) if each.kind == "journal"]
    lost = {each.handoff: each for each in own if not each.marker(layout).exists()}
    # A database that does not know how the journal's last run ended is an older copy.
    with suppress(FileNotFoundError, ValueError):
        last = Handoff(**orjson.loads((layout.journal / LAST_MARKER).read_bytes()))
        if not closed_among(con, [last]):
            lost[last.handoff] = last
    # A copy may have been made before the database heard of the run at all.
    if not own and (former := copied_from(con, layout)):
        name = hashlib.sha256(bytes(former.database)).hexdigest()[:16]
        lost[name] = Handoff("", "journal", str(former.database), handoff=name)
    if lost:
        # Read afresh, since a run may have ended after `con` was opened.
        with connect(layout.database, lean=True, creates=False) as fresh:
            closed = closed_among(fresh, lost.values())
        return [each for name, each in lost.items() if name not in closed]
    return []


def require_journal(con: Connection, layout: Layout) -> None:
    """Refuse a database that is known to lack records of its own."""
    for lost in lost_journals(con, layout):
        raise InputError(f"{lost.advice(layout)}.")


def out_elsewhere(con: Connection) -> list[Handoff]:
    """The open handoffs to other stores and to clusters."""
    return [each for each in open_handoffs(con) if each.kind != "journal"]


def holds_any(con: Connection, handoff: Handoff, run: str, keys: str) -> bool:
    """Whether a run that bought the `keys`, which is SQL, might pay twice or pass its cap."""
    if job_of(handoff.run) == job_of(run):
        return True
    theirs = (
        "log_shard_keys WHERE part = $part" if handoff.part else "log_wanted WHERE $part IS NULL"
    )
    query = f"FROM ({keys}) WHERE key IN (SELECT key FROM {theirs} AND {JOB} = $job) LIMIT 1"
    return bool(con.execute(query, {"part": handoff.part, "job": job_of(handoff.run)}).fetchall())


def write_down(journal: Journal, handoff: Handoff, **more: Any) -> None:
    """Record that work is about to leave, safe from a power cut and ready to be folded."""
    if handoff.kind == "journal":
        _write_marker(handoff, journal.layout)
    journal.receive(new_writer(), encode("handoffs", handoff.row("out", **more)))
    journal.sealed += 1


def close_handoff(journal: Journal, handoff: Handoff) -> None:
    """Record that all the handoff's records are in the store."""
    journal.append("handoffs", handoff.row("collected"))
    journal.sync()
    if handoff.kind == "journal" and not journal.unwritten:
        with suppress(OSError):
            handoff.marker(journal.layout).replace(journal.layout.journal / LAST_MARKER)


def close_killed(con: Connection, journal: Journal, run: str) -> None:
    """Close the journal handoffs of processes that died. The caller holds `run`'s lock."""
    for each in open_handoffs(con):
        is_here = each.kind == "journal" and each.marker(journal.layout).exists()
        if is_here and (each.run == run or not each.is_going(journal.layout)):
            close_handoff(journal, each)


def _write_marker(handoff: Handoff, layout: Layout) -> None:
    with handoff.marker(layout).open("wb", buffering=0) as file:
        file.write(orjson.dumps(handoff))
        os.fsync(file.fileno())

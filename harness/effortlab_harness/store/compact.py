"""Rewriting the database without the padding that many small folds leave in it."""

import os
import shutil
from pathlib import Path

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store import database, schema
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.journal import SPARE_BYTES
from effortlab_harness.store.layout import Layout, try_lock

_MEMORY = "256MB"


def compact_store(store: str | Path) -> tuple[int, int]:
    """Rewrite the store, and return its bytes before and after. Runs and queries may go on.

    The copy is built aside and checked, then takes the store's name in one step.
    """
    layout = Layout(store)
    layout.require()
    layout.prepare()
    lock = layout.lock("compact")
    if not try_lock(lock):
        raise InputError(f"{layout.database}: it is being compacted already. Wait for that to end.")
    scratch = layout.work / "compact"
    try:
        shutil.rmtree(scratch, ignore_errors=True)
        before = _size(layout)
        with FoldProcess(layout):
            pass
        if layout.database.exists():
            scratch.mkdir()
            _rewrite(layout, scratch)
        return before, _size(layout)
    except (duckdb.Error, OSError) as error:
        raise InputError(
            f"{layout.database}: left as it was, because it could not be compacted "
            f"({' '.join(str(error).split())}). Close any program that has it open, and try again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        lock.release()


def _size(layout: Layout) -> int:
    with layout.exclusive_access():
        files = [layout.database, *layout.journal.rglob("*")]
        return sum(file.stat().st_size for file in files if file.is_file())


def _rewrite(layout: Layout, scratch: Path) -> None:
    size = layout.database.stat().st_size
    if shutil.disk_usage(scratch).free < size + SPARE_BYTES:
        raise InputError(
            f"{layout.database}: compacting needs {(size + SPARE_BYTES) // 2**20:,} MB free on "
            "its disk, for a copy. Free some space."
        )
    copy = scratch / "copy.duckdb"
    with database.engine(threads=1, memory_limit=_MEMORY, temp_directory=str(scratch)) as con:
        with layout.exclusive_access():
            # A write-ahead log left by a kill must not be replayed onto the new file.
            con.execute(f"ATTACH {literal(layout.database)} AS store (TYPE duckdb)")
            schema.stored_format(con, layout.database)
            con.execute("CHECKPOINT store; DETACH store")
            # From here on, readers are let in and every writer is kept out.
            con.execute(f"ATTACH {literal(layout.database)} AS store (TYPE duckdb, READ_ONLY)")
        database.attach_new(con, copy, "compacted")
        database.transaction(con, lambda: con.execute("COPY FROM DATABASE store TO compacted"))
        con.execute("CHECKPOINT compacted")
        if _checksums(con, "compacted") != _checksums(con, "store"):
            raise InputError(f"{layout.database}: left as it was: its copy differed from it.")
        con.execute("DETACH compacted")
        with layout.exclusive_access():
            con.execute("DETACH store")
            if copy.stat().st_size < layout.database.stat().st_size:
                with copy.open("rb+") as file:
                    os.fsync(file.fileno())
                shutil.copymode(layout.database, copy)
                copy.replace(layout.database)


def _checksums(con: Connection, catalog: str) -> dict[str, object]:
    tables = con.execute(
        'SELECT format(\'"{}"."{}"\', replace(schema_name, \'"\', \'""\'), '
        "replace(table_name, '\"', '\"\"')) FROM duckdb_tables() WHERE database_name = ?",
        [catalog],
    ).fetchall()
    query = "SELECT count(*), sum(hash(t)) FROM {}.{} AS t"
    return database.transaction(
        con, lambda: {t: con.execute(query.format(catalog, t)).fetchall() for (t,) in tables}
    )

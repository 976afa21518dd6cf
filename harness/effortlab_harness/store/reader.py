"""Reading a store: the database and the journal as one, whoever else is using them."""

import functools
import itertools
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.store import database, read_lock, schema, segments
from effortlab_harness.store.database import Connection, literal
from effortlab_harness.store.disk import explaining_faults, require_locks
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.moved import bring_journal, left_behind, refuse_lone_journal

BULKY_COLUMNS = ("body", "body_base64", "messages", "reasoning", "logprobs", "input")
Views = Literal["own", "whole", "stored"]
"""Whose views a reader sees: never the file's, the file's if it lacks nothing, or the file's over
temporary tables of the journal, which a cursor of the connection would not see."""
_COPY = """
import os, shutil, sys
for suffix in ("", ".wal"):
    if os.path.exists(sys.argv[1] + suffix):
        shutil.copyfile(sys.argv[1] + suffix, sys.argv[2] + suffix)
"""


def connect(
    store: str | Path,
    *,
    lean: bool = False,
    memory_mb: int = 1024,
    own_views: bool = False,
    creates: bool = True,
) -> Connection:
    """A read-only view of all that the store holds at this moment. A missing store is empty.

    While it is open, runs go on but keep their answers in the journal. With `lean`, the bodies,
    reasoning, prompts and input rows that are still in the journal are left out. With `own_views`,
    the views that the file holds are never used, since they may have been edited. Without
    `creates`, a file that has no journal gets no folder beside it, and so no lock but DuckDB's own:
    the caller must then keep one connection at a time.
    """
    layout = Layout(store)
    scratch, writable = _scratch(layout, creates)
    con = database.engine(
        memory_limit=f"{memory_mb}MB",
        temp_directory=f"{scratch}.spill",
        threads=_threads(memory_mb),
    )
    try:
        _open(con, layout, scratch, writable, lean, "own" if own_views else "whole")
    except BaseException:
        con.close()
        raise
    return con


@contextmanager
def briefly(store: str | Path, *, lean: bool = False, memory_mb: int) -> Iterator[Connection]:
    """As `connect`, for one block. It is quicker, and this process's folds wait for its end.

    Use no cursor of it, which would miss the journal.
    """
    layout = Layout(store)
    with layout.in_turn():
        FoldProcess(layout).tidy()
        scratch, writable = _scratch(layout, creates=True)
        with database.borrowed(_threads(memory_mb), memory_mb, Path(f"{scratch}.spill")) as con:
            _open(con, layout, scratch, writable, lean, "stored")
            yield con


def _scratch(layout: Layout, creates: bool) -> tuple[Path, bool]:
    """Name a place for a reader's temporary files, and say whether it may lock the store."""
    writable = layout.exists() and os.access(layout.database.parent, os.W_OK)
    writable = writable and (creates or layout.journal.is_dir())
    if writable and creates:
        layout.prepare()
    home = layout.work if layout.work.is_dir() and writable else Path(tempfile.gettempdir())
    return home / f"effortlab-{secrets.token_hex(8)}", writable


def _threads(memory_mb: int) -> int:
    # Each thread needs memory of its own, so a machine with many cores would run out.
    return max(1, min(os.cpu_count() or 1, memory_mb // 256))


def _open(
    con: Connection, layout: Layout, scratch: Path, writable: bool, lean: bool, views: Views
) -> None:
    with explaining_faults(layout.database):
        try:
            with layout.exclusive_access() if writable else nullcontext():
                _assemble(con, layout, scratch, lean, views)
                if writable:
                    read_lock.hold(layout)
        except OSError:
            require_locks(layout)  # Its message is the clearer, if that is the cause.
            raise


def _assemble(con: Connection, layout: Layout, scratch: Path, lean: bool, views: Views) -> None:
    stored: Mapping[str, schema.Columns]
    folded = set()
    current = keeps_folds_out = False
    if layout.database.exists():
        keeps_folds_out = _attach(con, layout.database, scratch)
        format, current = schema.stored_format(con, layout.database)
        folded = {name for (name,) in con.execute("FROM store.folded").fetchall()}
        if former := left_behind(con, layout):
            bring_journal(former, layout)
    else:
        refuse_lone_journal(layout)
    for damaged in layout.journal.glob("*.damaged"):
        _warn(damaged)
    unfolded = layout.unfolded(layout.segments(), folded)
    # Defining the views takes a tenth of a second, so the file's own serve where they can.
    if aside := current and (views == "stored" or (views == "whole" and not unfolded)):
        con.execute("USE store")
        if not unfolded:
            return
        stored = schema.tables()
    else:
        stored = schema.tables_in(con, "store") if layout.database.exists() else {}
        schema.define(con, lazily=True)
    filled: set[str] = set()
    # A large job's input rows are gigabytes, which most queries never touch.
    in_place = _largest_input(unfolded) if keeps_folds_out and "inputs" in stored else []
    listed = sorted(set(unfolded).difference(in_place))
    for group in segments.in_groups(listed):
        left_out = BULKY_COLUMNS if lean else ()
        load = functools.partial(segments.load, con, *group, leave_out=left_out, aside=aside)
        loaded = database.transaction(con, load)
        filled |= loaded.tables
        for segment in loaded.damaged:
            _warn(segment.with_suffix(".damaged"))
    if aside and in_place:
        con.execute(schema.temporary("inputs"))
        filled.add("inputs")
    # Views find their tables by name when queried, so they now see both parts.
    view = "TEMP VIEW" if aside else "VIEW"
    for name in (name for name in stored if name in (filled if aside else schema.tables())):
        table = f"log_{name}"
        rows = schema.migrated(name, f"store.{table}", stored[name], format)
        if name in filled:
            rows += f" UNION ALL FROM {'temp' if aside else 'memory'}.new_{table}"
            if by := schema.content_column(name):
                con.execute(f"DELETE FROM {table} WHERE {by} IN (SELECT {by} FROM store.{table})")
        con.execute(f"ALTER TABLE {table} RENAME TO new_{table}; CREATE {view} {table} AS {rows}")
    if in_place and not lean:
        _add_inputs(con, in_place, view)


def _largest_input(unfolded: list[Path]) -> list[Path]:
    files = (s for s in unfolded if segments.in_bundle(s) and segments.holds_input_rows(s))
    bundles = itertools.groupby(files, lambda file: file.parent)
    return max((list(own) for _, own in bundles), key=len, default=[])


def _add_inputs(con: Connection, files: list[Path], view: str) -> None:
    """Extend `log_inputs` by rows that are read only when a query needs them."""
    columns = schema.tables()["inputs"]
    rows = schema.migrated(
        "inputs", segments.rows_in(*files), columns, segments.format_of(files[0])
    )
    con.execute(
        f"""ALTER VIEW log_inputs RENAME TO log_other_inputs;
        CREATE {view} log_inputs AS FROM log_other_inputs
        UNION ALL FROM ({rows}) WHERE digest NOT IN (SELECT digest FROM log_other_inputs)"""
    )


@functools.cache
def _warn(damaged: Path) -> None:
    log(
        "damaged_journal",
        effect="a reply on an unreadable line is lost, and its request is pending again",
        kept_as=damaged,
        next="delete that file to end this warning",
    )


def _attach(con: Connection, path: Path, scratch: Path) -> bool:
    """False if only a copy could be attached."""

    def attach(file: Path) -> None:
        con.execute(f"ATTACH {literal(file)} AS store (TYPE duckdb, READ_ONLY)")

    try:
        try:
            attach(path)
            return True
        except duckdb.Error as error:
            if not _is_in_use(error):
                raise
            attach(_copy(path, scratch))
            # Where an open file can be deleted it goes now, so that a kill leaves nothing behind.
            shutil.rmtree(scratch, ignore_errors=True)
            weakref.finalize(con, shutil.rmtree, scratch, ignore_errors=True)
            return False
    except duckdb.Error as error:
        raise InputError(
            f"{path}: cannot be opened as a store ({' '.join(str(error).split())}). "
            "Check --store, or restore the file from a backup."
        ) from None


def _is_in_use(error: duckdb.Error) -> bool:
    return any(
        sign in str(error).lower() for sign in ("lock", "in use", "already open", "handle conflict")
    )


def _copy(path: Path, scratch: Path) -> Path:
    """Copy a database that a notebook holds for writing, which shuts out even readers."""
    scratch.mkdir()
    copy = scratch / "copy.duckdb"
    # In another process: were the notebook this one, closing the file would drop its lock.
    done = subprocess.run([sys.executable, "-I", "-c", _COPY, path, copy], capture_output=True)
    if done.returncode:
        shutil.rmtree(scratch, ignore_errors=True)
        raise InputError(
            f"{path}: another program holds it for writing, and it cannot be copied. "
            "Close that connection, or open it with read_only=True."
        )
    return copy

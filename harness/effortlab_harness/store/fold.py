"""Moving finished journal segments into the database.

As a program, this folds the store that each line of stdin names in JSON, and answers with a line:
empty, or why it could not.
It has a process to itself because file locks tell processes apart, not threads: a
notebook that holds the database may be the very process that runs the job.
"""

import functools
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store import checksums, database, read_lock, schema, segments
from effortlab_harness.store.layout import Layout, is_held
from effortlab_harness.store.migrations import migrations_since
from effortlab_harness.store.moved import left_behind, refuse_lone_journal

FOLD_BYTES = 40 * 2**20
"""Small segments share a transaction, up to this size."""


def fold(layout: Layout) -> None:
    """Fold every finished segment. Raises if another program holds the file."""
    read_lock.release_unused()
    kept: dict[Path, list[str]] = {}
    while True:
        with layout.exclusive_access():
            if not layout.database.exists():
                refuse_lone_journal(layout)
                _create(layout)
            layout.has_database.touch()
            due = _due(layout, kept)
            if not due:
                _sweep(layout)
                break
            kept |= _fold(layout, due)
    for segment, unknown in kept.items():
        raise InputError(
            f"{segment} stays in the journal: this effortlab does not know {', '.join(unknown)}. "
            "Upgrade effortlab."
        )


def _writer(path: Path) -> str:
    return path.name.partition("-")[0].partition(".")[0]


def _due(layout: Layout, kept: Collection[Path]) -> list[Path]:
    listed = layout.segments()
    # Listed before the locks are tried: a writer that is dead by then has no later line to add.
    last = {_writer(path): path for path in listed if not segments.in_bundle(path)}
    in_use = {path for writer, path in last.items() if is_held(layout.writer_lock(writer))}
    due: list[Path] = []
    size = 0
    # A large job's input rows take minutes, and `status` and a resume read all else in the journal.
    for path in sorted(listed, key=segments.holds_input_rows):
        if path not in in_use and path not in kept:
            size += _size(path)
            if due and size > FOLD_BYTES:
                break
            due.append(path)
    return due


def _size(segment: Path) -> int:
    """A numbered Parquet file was cut from a larger table, and is compressed."""
    is_part = segment.suffix == ".parquet" and len(segment.suffixes) > 1
    return FOLD_BYTES if is_part and segment.suffixes[0] != ".0" else segment.stat().st_size


def _create(layout: Layout) -> None:
    # Written aside, so that a kill cannot leave half a header under the store's name.
    draft = layout.work / "new.duckdb"
    layout.prepare()
    with draft.open("wb") as file:
        file.write(_empty_database())
        file.flush()
        os.fsync(file.fileno())
    draft.rename(layout.database)


@functools.cache
def _empty_database() -> bytes:
    """Build a new store's file. Its views take longer to define than a small run to fold."""
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        with database.engine(threads=1) as con:
            database.attach_new(con, path := Path(folder, "new.duckdb"))
            con.execute("USE store; BEGIN")
            schema.define(con)
            con.execute("COMMIT; CHECKPOINT store")
        return path.read_bytes()


@functools.lru_cache(maxsize=1)
def _engine(work: Path) -> database.Connection:
    """Kept between folds: a new one has to fault all its memory in again."""
    return database.engine(
        threads=1,
        # FOLD_BYTES bounds what is used. Near its limit, DuckDB would hand memory back each time.
        memory_limit="4GB",
        temp_directory=str(work / "spill-fold"),
        # Vacuuming rewrites earlier row groups at every checkpoint, at many times the cost.
        max_vacuum_tasks=0,
        # So that a commit goes straight to the file. The journal already is a write-ahead log.
        checkpoint_threshold="1KB",
    )


@contextmanager
def _attached(layout: Layout) -> Iterator[database.Connection]:
    con = _engine(layout.work)
    try:
        con.execute(f"ATTACH {database.literal(layout.database)} AS store (TYPE duckdb)")
        yield con
        con.execute("USE memory; DETACH store")
    except BaseException:
        _engine.cache_clear()
        con.close()
        raise


def _fold(layout: Layout, due: list[Path]) -> dict[Path, list[str]]:
    """Returns the segments that are left as they are, with what is unknown in each."""
    if read_lock.is_held(layout):
        raise InputError(f"{layout.database} is locked, as a query or a notebook has it open")
    with _attached(layout) as con:
        format, current = schema.stored_format(con, layout.database)
        con.execute("USE store")
        if not current:
            database.transaction(con, lambda: _upgrade(con, format))
        kept, damaged = database.transaction(con, lambda: _insert(con, layout, due))
        con.execute("CHECKPOINT store")
    for segment in due:
        if segment in damaged:
            segment.rename(segment.with_suffix(".damaged"))
        elif segment not in kept:
            segment.unlink()
    return kept


def _upgrade(con: database.Connection, format: int) -> None:
    changed = dict.fromkeys(schema.tables(), -1)
    if checksums.exist(con):
        # Taken out and put back, so that an edit made before the migration still shows.
        changed = {step.table: -1 for step in migrations_since(format)}
        checksums.add(con, changed, sign=-1)
    schema.upgrade(con, format)
    checksums.add(con, changed)


def _insert(
    con: database.Connection, layout: Layout, due: list[Path]
) -> tuple[dict[Path, list[str]], set[Path]]:
    damaged, filled = set[Path](), set[str]()
    folded = {name for (name,) in con.execute("FROM folded").fetchall()}
    ends = checksums.ends(con)
    unfolded = layout.unfolded(due, folded)
    kept = {file: unknown for file in unfolded if (unknown := segments.unknown_in(con, file))}
    taken = [segment for segment in unfolded if segment not in kept]
    for group in segments.in_groups(taken):
        loaded = segments.load(con, *group)
        filled |= loaded.tables
        damaged |= loaded.damaged
    con.execute("INSERT INTO folded SELECT unnest(?::VARCHAR[])", [[*map(layout.name_of, taken)]])
    checksums.add(con, {table: ends[table] for table in filled})
    here = str(layout.database)
    if con.execute("FROM home").fetchall() != [(here,)] and left_behind(con, layout) is None:
        con.execute("DELETE FROM home; INSERT INTO home VALUES (?)", [here])
    return kept, damaged


def _sweep(layout: Layout) -> None:
    """Remove what is spent or was left by dead writers. None can start meanwhile."""
    for bundle in layout.journal.glob("*.bundle"):
        if not any(bundle.iterdir()):
            bundle.rmdir()
    for draft in layout.journal.glob("*.draft"):
        if not is_held(layout.writer_lock(_writer(draft))):
            shutil.rmtree(draft, ignore_errors=True)
    for lock in layout.journal.glob("*.lock"):
        if not is_held(layout.writer_lock(_writer(lock))):
            lock.unlink(missing_ok=True)


def _serve(layout: Layout) -> None:
    # Ctrl-C and a hang-up reach the whole process group, and the run still wants its last fold.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    # While the run is still listing its requests.
    schema.tables()
    _engine(layout.work)
    if not layout.database.exists():
        with suppress(duckdb.Error, OSError):  # The first fold meets it again, and says why.
            _empty_database()
    for line in sys.stdin:
        try:
            fold(Layout(json.loads(line)))
            answer = ""
        except (duckdb.Error, OSError, InputError) as error:
            answer = " ".join(str(error).split())
        try:
            os.write(sys.stdout.fileno(), f"{answer}\n".encode())
        except OSError:
            return


if __name__ == "__main__":
    _serve(Layout(sys.argv[1]))
    os._exit(0)  # Nothing is open, and the run waits for this process to end.

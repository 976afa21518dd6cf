"""The DuckDB side of the store: its settings, and quoting for it."""

import itertools
import os
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import duckdb

Connection = duckdb.DuckDBPyConnection
T = TypeVar("T")

_MOST_MEMORY_MB = 2**16
_MADE = "SELECT 1 FROM duckdb_tables() LIMIT 1"
_MOST_IDLE = 4
_idle: dict[int, SimpleQueue[Connection]] = {}
"""By process, since a forked child must not use its parent's."""


def literal(text: str | Path) -> str:
    """Quote a text for SQL, where DuckDB takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Quote a path for DuckDB's file readers, which take `[`, `*` and `?` for a pattern."""
    return literal("".join(f"[{c}]" if c in "[*?" else c for c in str(path)))


def engine(**settings: str | int) -> Connection:
    """Open an in-memory DuckDB that never reaches for the network."""
    con = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    # In a notebook without ipywidgets the bar is off already, and setting it would raise.
    if con.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        con.execute("SET enable_progress_bar = false")
    return con


@contextmanager
def borrowed(
    threads: int = 1, memory_mb: int = _MOST_MEMORY_MB, spill: Path | None = None
) -> Iterator[Connection]:
    """Lend an `engine` for the length of a block. Starting one costs as much as a small run's SQL.

    It is lent again only if all that was made in it was temporary, and nothing spilled.
    """
    spill = spill or Path(tempfile.gettempdir(), f"effortlab-{secrets.token_hex(8)}.spill")
    idle, is_kept = _idle.setdefault(os.getpid(), SimpleQueue()), False
    try:
        root = idle.get_nowait()
    except Empty:
        root = engine(threads=threads)
    try:
        with root.cursor() as con:
            con.execute(
                f"SET threads = {threads}; SET memory_limit = '{memory_mb}MB'; "
                f"SET temp_directory = {literal(spill)}"
            )
            yield con
        root.execute("DETACH DATABASE IF EXISTS store; RESET arrow_large_buffer_size")
        is_clean = not (spill.exists() or root.execute(_MADE).fetchall())
        if is_kept := is_clean and idle.qsize() < _MOST_IDLE:
            idle.put(root)
    finally:
        if not is_kept:
            root.close()


def start_engine() -> None:
    """Have an engine ready to be `borrowed`. DuckDB starts it while this thread does other work."""
    if (idle := _idle.setdefault(os.getpid(), SimpleQueue())).empty():
        threading.Thread(target=lambda: idle.put(engine(threads=1))).start()


def attach_new(con: Connection, path: Path, name: str = "store") -> None:
    """Create a database file with the settings of a store, and attach it as `name`."""
    # A large insert holds a whole row group in memory, uncompressed, before it writes any.
    # v1.2.0 is the oldest format with zstd, so older DuckDB clients can open the file too.
    # Each fold pads every column to whole blocks, so the smallest block wastes least.
    options = "TYPE duckdb, STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384, ROW_GROUP_SIZE 8192"
    con.execute(f"ATTACH {literal(path)} AS {name} ({options})")


def rows_of(con: Connection, query: str, values: object = None) -> Iterator[tuple[Any, ...]]:
    """Yield a query's rows, a few at a time. Another query on `con` ends them."""
    con.execute(query, values)
    return itertools.chain.from_iterable(iter(lambda: con.fetchmany(256), []))


def transaction(con: Connection, work: Callable[[], T]) -> T:
    """Do `work` whole or not at all, and again with twice the memory whenever that runs out.

    DuckDB handles 2,048 rows at a time however long they are, so no one limit suits every store.
    """
    while True:
        con.begin()
        try:
            result = work()
            con.commit()
            return result
        except duckdb.OutOfMemoryException:
            with suppress(duckdb.TransactionException):  # A failed commit has rolled back.
                con.rollback()
            query = "SELECT parse_formatted_bytes(current_setting('memory_limit')) // 1000000"
            [(megabytes,)] = con.execute(query).fetchall()
            if megabytes > _MOST_MEMORY_MB:
                raise
            con.execute(f"SET memory_limit = '{2 * megabytes}MB'")

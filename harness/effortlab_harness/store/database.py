"""The DuckDB side of the store: its settings, and quoting for it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import duckdb

Connection = duckdb.DuckDBPyConnection
T = TypeVar("T")

_MOST_MEMORY_MB = 2**16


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


def attach_new(con: Connection, path: Path, name: str = "store") -> None:
    """Create a database file with the settings of a store, and attach it as `name`."""
    # v1.2.0 is the oldest format with zstd, so older DuckDB clients can open the file too.
    # Each fold pads every column to whole blocks, so the smallest block wastes least.
    options = "TYPE duckdb, STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384"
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

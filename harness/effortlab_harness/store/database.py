"""The DuckDB side of the store: its settings, and quoting for it."""

from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection


def literal(text: str | Path) -> str:
    """A SQL string, for the places where DuckDB takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """A path for DuckDB's file readers, which would take `[`, `*` and `?` for a pattern."""
    return literal("".join(f"[{c}]" if c in "[*?" else c for c in str(path)))


def engine(**settings: str | int) -> Connection:
    """An in-memory DuckDB that never reaches for the network."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, **settings})


def attach_new(con: Connection, path: Path, name: str = "store") -> None:
    # v1.2.0 is the oldest format with zstd, so older DuckDB clients can open the file too.
    # Each fold pads every column to whole blocks, so the smallest block wastes least.
    options = "TYPE duckdb, STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384"
    con.execute(f"ATTACH {literal(path)} AS {name} ({options})")

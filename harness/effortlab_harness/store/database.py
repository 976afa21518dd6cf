"""The DuckDB side of the store: its settings, its definitions, and loading a segment into it."""

import functools
import hashlib
from collections.abc import Collection
from pathlib import Path

import duckdb

from effortlab_harness.errors import InputError

FORMAT_VERSION = 1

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


@functools.cache
def definitions() -> str:
    """Every table and view: schema.sql, then the other SQL files beside it."""
    folder = Path(__file__).parent
    files = sorted(folder.glob("*.sql"), key=lambda path: (path.name != "schema.sql", path.name))
    return "\n".join(path.read_text(encoding="utf-8") for path in files)


def definitions_digest() -> str:
    return hashlib.sha256(definitions().encode()).hexdigest()[:16]


def is_current(con: Connection, path: Path) -> bool:
    """Whether the database attached as `store` has today's views. Refuses one it cannot read."""
    try:
        [(version, digest)] = con.execute("FROM store.store_format").fetchall()
    except (duckdb.CatalogException, ValueError):
        raise InputError(
            f"{path}: this DuckDB file is not an effortlab store. Choose another --store."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: the store has format {version}, and this effortlab reads up to "
            f"{FORMAT_VERSION}. Upgrade effortlab."
        )
    return bool(digest == definitions_digest())


def define(con: Connection) -> None:
    """Create what is missing in the current database, and renew its views."""
    con.execute(definitions())
    con.execute("DELETE FROM store_format")
    con.execute("INSERT INTO store_format VALUES (?, ?)", [FORMAT_VERSION, definitions_digest()])


def attach_new(con: Connection, path: Path, name: str = "store") -> None:
    # v1.2.0 is the oldest format with zstd, so older DuckDB clients can open the file too.
    # Each fold pads every column to whole blocks, so the smallest block wastes least.
    options = "TYPE duckdb, STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 16384"
    con.execute(f"ATTACH {literal(path)} AS {name} ({options})")


def log_columns(con: Connection) -> dict[str, dict[str, str]]:
    """The column types of each `log_` table in the current database, by its name in the journal."""
    columns: dict[str, dict[str, str]] = {}
    for table, column, kind in con.execute(
        "SELECT table_name, column_name, data_type FROM duckdb_columns() "
        "WHERE database_name = current_database() AND starts_with(table_name, 'log_') "
        "ORDER BY table_name, column_index"
    ).fetchall():
        columns.setdefault(table.removeprefix("log_"), {})[column] = kind
    return columns


def is_snapshot(table: str, columns: dict[str, dict[str, str]]) -> bool:
    return table != "parts" and "digest" in columns[table]


def load_segment(
    con: Connection,
    segment: Path,
    columns: dict[str, dict[str, str]],
    leave_out: Collection[str] = (),
) -> int:
    """Insert a segment's rows into the `log_` tables; return how many lines were unreadable."""
    if segment.is_dir():
        for file in sorted(segment.glob("*.parquet")):
            if (table := file.stem) in columns:
                # Two runs that start together both bring the snapshots that they share.
                known = f"ANTI JOIN log_{table} USING (digest)" * is_snapshot(table, columns)
                con.execute(
                    f"INSERT INTO log_{table} BY NAME "
                    f"FROM read_parquet({file_literal(file)}, hive_partitioning = false) {known}"
                )
        return 0
    rows = {
        table: ", ".join(
            f'"{name}" {kind}' for name, kind in kinds.items() if name not in leave_out
        )
        for table, kinds in columns.items()
        # Snapshots come only in bundles, and a wide row type would slow every line.
        if "digest" not in kinds
    }
    types = ", ".join(f"{literal(t)}: {literal(f'STRUCT({row})')}" for t, row in rows.items())
    longest = max(segment.stat().st_size, 2**21) if ".long" in segment.suffixes else 2**21
    con.execute(
        f"CREATE OR REPLACE TEMP TABLE lines AS FROM read_json({file_literal(segment)}, "
        f"format = 'newline_delimited', columns = {{{types}}}, maximum_object_size = {longest}, "
        "ignore_errors = true, hive_partitioning = false)"
    )
    counted = ", ".join(f'count("{table}")' for table in rows)
    [(total, *counts)] = con.execute(f"SELECT count(*), {counted} FROM lines").fetchall()
    for table, count in zip(rows, counts, strict=True):
        if count:
            con.execute(
                f'INSERT INTO log_{table} BY NAME SELECT unnest("{table}") '
                f'FROM lines WHERE "{table}" IS NOT NULL'
            )
    con.execute("DROP TABLE lines")
    return int(total - sum(counts))

"""The tables and views of a store, and bringing those of an older store up to date.

They are declared once, in numbered SQL files: the store's own in `store/sql/`, then each study's
in `studies/<study>/sql/`. A table or column added there reaches older stores by itself, and is
NULL in their rows. Where those rows need another value, `migrations.py` gives it.
"""

import functools
import hashlib
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection, borrowed
from effortlab_harness.store.migrations import FORMAT, migrations_since

_VIEW = r"(?m)^CREATE OR REPLACE VIEW (\w+)"

Columns = Mapping[str, str]
"""Types by name, in order."""


@functools.cache
def statements() -> tuple[str, ...]:
    """Read every CREATE statement of the SQL files, in order."""
    store = Path(__file__).parent
    files = [*sorted(store.glob("sql/*.sql")), *sorted(store.parent.glob("studies/*/sql/*.sql"))]
    text = "\n".join(path.read_text(encoding="utf-8") for path in files)
    return tuple(re.findall(r"(?ms)^CREATE .*?(?=^CREATE |\Z)", text))


def _script(*, tables: bool) -> str:
    return "".join(s for s in statements() if s.startswith("CREATE TABLE") == tables)


@functools.cache
def digest() -> str:
    """Hash today's definitions, to tell whether a store or a segment was made with them."""
    return hashlib.sha256("".join(statements()).encode()).hexdigest()[:16]


def view_names() -> list[str]:
    return re.findall(_VIEW, _script(tables=False))


@functools.cache
def tables() -> Mapping[str, Columns]:
    """Give the columns of today's `log_` tables, by the tables' names in the journal."""
    with borrowed() as blank:
        blank.execute(f"BEGIN; {_script(tables=True)}")
        found = tables_in(blank, "memory")
        blank.rollback()
    return found


def tables_in(con: Connection, catalog: str) -> dict[str, dict[str, str]]:
    """Give the columns of the `log_` tables that an attached database has."""
    found: dict[str, dict[str, str]] = {}
    for table, column, kind in con.execute(
        "SELECT table_name, column_name, data_type FROM duckdb_columns() "
        "WHERE database_name = ? AND schema_name = 'main' AND starts_with(table_name, 'log_') "
        "ORDER BY table_name, column_index",
        [catalog],
    ).fetchall():
        found.setdefault(table.removeprefix("log_"), {})[column] = kind
    return found


def content_column(table: str) -> str | None:
    """Name the hash column of a table whose rows are stored once, whichever runs bring them."""
    if table == "prompts":
        return "prompt_hash"
    return "digest" if table != "parts" and "digest" in tables()[table] else None


def refuse_newer(format: int, path: Path) -> None:
    if format > FORMAT:
        raise InputError(
            f"{path}: the store has format {format}, and this effortlab reads up to {FORMAT}. "
            "Upgrade effortlab."
        )


def stored_format(con: Connection, path: Path) -> tuple[int, bool]:
    """Give the format of the database `store`, and whether it has today's definitions."""
    try:
        [(format, definitions)] = con.execute("FROM store.store_format").fetchall()
    except (duckdb.CatalogException, ValueError):
        raise InputError(
            f"{path}: this DuckDB file is not an effortlab store. Choose another --store."
        ) from None
    refuse_newer(format, path)
    return format, (format, definitions) == (FORMAT, digest())


def define(con: Connection, *, lazily: bool = False) -> None:
    """Create what is missing in the current database, and renew its views.

    `lazily` leaves each view unchecked until it is queried, which halves the time. DuckDB 1 cannot.
    """
    views = _script(tables=False)
    if lazily and not duckdb.__version__.startswith("1."):
        views = re.sub(_VIEW, r"\g<0> WITH (DEFER_BINDING)", views)
    con.execute(_script(tables=True) + views)
    con.execute("DELETE FROM store_format")
    con.execute("INSERT INTO store_format VALUES (?, ?)", [FORMAT, digest()])


def temporary(table: str) -> str:
    """Write SQL for an empty temporary `log_` table, which queries then find before the store's."""
    columns = ", ".join(f'"{name}" {kind}' for name, kind in tables()[table].items())
    return f"CREATE TEMP TABLE IF NOT EXISTS log_{table} ({columns})"


def upgrade(con: Connection, format: int) -> None:
    """Migrate the database `store` from `format`, within the caller's transaction."""
    stored = tables_in(con, "store")
    for table in stored.keys() & tables().keys():
        for column, kind in tables()[table].items():
            if column not in stored[table]:
                con.execute(f'ALTER TABLE log_{table} ADD COLUMN "{column}" {kind}')
    for step in migrations_since(format):
        if step.table in stored:
            con.execute(f'UPDATE log_{step.table} SET "{step.column}" = {step.value}')
    define(con)


def migrated(table: str, source: str, present: Collection[str], format: int) -> str:
    """Write a query that turns rows of an older `format`, with `present` columns, into today's."""
    columns = ", ".join(
        f'"{name}"' if name in present else f'NULL::{kind} AS "{name}"'
        for name, kind in tables()[table].items()
    )
    query = f"SELECT {columns} FROM {source}"
    for step in migrations_since(format):
        if step.table == table:
            query = f'SELECT * REPLACE ({step.value} AS "{step.column}") FROM ({query})'
    return query

"""Loading the journal's segments into the `log_` tables of the current database."""

import re
from collections.abc import Collection
from pathlib import Path

from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection, file_literal, literal


def format_of(segment: Path) -> int:
    """Format 1 did not put its number in the name."""
    number = re.search(r"\.f(\d+)\.", segment.name)
    format = int(number[1]) if number else 1
    schema.refuse_newer(format, segment)
    return format


def unknown_in(con: Connection, segment: Path) -> list[str]:
    """The segment's tables and columns that loading would leave out."""
    if segment.is_dir():
        found = [(file.stem, _columns(con, file)) for file in segment.glob("*.parquet")]
    else:
        found = con.execute(
            "SELECT DISTINCT json_keys(json)[1], json_keys(json, '$.*')[1] "
            f"FROM read_json_objects({_line_options(segment)})"
        ).fetchall()
    known = schema.tables()
    return sorted(
        {
            f"{table}.{column}"
            for table, columns in found
            for column in columns or ()
            if column not in known.get(table, ())
        }
    )


def load(con: Connection, segment: Path, leave_out: Collection[str] = ()) -> int:
    """Insert a segment's rows; return how many lines were unreadable."""
    if segment.is_dir():
        _load_bundle(con, segment)
        return 0
    # Snapshots come only in bundles, and a wide row type would slow every line.
    columns = {
        table: {name: kind for name, kind in kinds.items() if name not in leave_out}
        for table, kinds in schema.tables().items()
        if "digest" not in kinds
    }
    types = ", ".join(f"{literal(table)}: {_struct(kinds)}" for table, kinds in columns.items())
    con.execute(
        "CREATE OR REPLACE TEMP TABLE lines AS "
        f"FROM read_json({_line_options(segment)}, columns = {{{types}}})"
    )
    counted = ", ".join(f'count("{table}")' for table in columns)
    [(total, *counts)] = con.execute(f"SELECT count(*), {counted} FROM lines").fetchall()
    for table, count in zip(columns, counts, strict=True):
        if count:
            source = f'(SELECT unnest("{table}") FROM lines WHERE "{table}" IS NOT NULL)'
            rows = schema.migrated(table, source, columns[table], format_of(segment))
            con.execute(f"INSERT INTO log_{table} BY NAME {rows}")
    con.execute("DROP TABLE lines")
    return int(total - sum(counts))


def _load_bundle(con: Connection, bundle: Path) -> None:
    for file in sorted(bundle.glob("*.parquet")):
        if (table := file.stem) in schema.tables():
            rows = schema.migrated(table, _parquet(file), _columns(con, file), format_of(bundle))
            # Two runs that start together both bring the snapshots that they share.
            known = f"ANTI JOIN log_{table} USING (digest)" * schema.is_snapshot(table)
            con.execute(f"INSERT INTO log_{table} BY NAME FROM ({rows}) {known}")


def _parquet(file: Path) -> str:
    return f"read_parquet({file_literal(file)}, hive_partitioning = false)"


def _columns(con: Connection, file: Path) -> list[str]:
    return [name for name, *_ in con.execute(f"FROM {_parquet(file)} LIMIT 0").description]


def _struct(columns: schema.Columns) -> str:
    fields = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
    return literal(f"STRUCT({fields})")


def _line_options(segment: Path) -> str:
    longest = max(segment.stat().st_size, 2**21) if ".long" in segment.suffixes else 2**21
    return (
        f"{file_literal(segment)}, format = 'newline_delimited', "
        f"maximum_object_size = {longest}, ignore_errors = true, hive_partitioning = false"
    )

"""Loading the journal's segments into the `log_` tables of the current database."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection, file_literal, literal

_SMALL_BYTES = 2**18


class Loaded(NamedTuple):
    """Which tables some segments added to, and which have a line that could not be read."""

    tables: set[str]
    damaged: set[Path]


def in_bundle(segment: Path) -> bool:
    return segment.parent.suffix == ".bundle"


def _name(segment: Path) -> str:
    return (segment.parent if in_bundle(segment) else segment).name


def format_of(segment: Path) -> int:
    """Read a segment's format from its name. Format 1 did not put it there."""
    number = re.search(r"\.f(\d+)\.", _name(segment))
    format = int(number[1]) if number else 1
    schema.refuse_newer(format, segment)
    return format


def unknown_in(con: Connection, segment: Path) -> list[str]:
    """Name the segment's columns that loading would leave out. Another release has them."""
    if f".{schema.digest()}." in _name(segment) or segment.suffix == ".tsv":
        return []
    if segment.suffix == ".parquet":
        found = [(_table_of(segment), _columns(con, segment))]
    else:
        # The lines of a bundle's file are all alike.
        lines = f"FROM read_json_objects({_line_options(segment)})" + " LIMIT 1" * in_bundle(
            segment
        )
        found = con.execute(
            """SELECT DISTINCT regexp_extract(json, '^[^"]*"([^"]*)', 1) AS name, """
            f"json_keys(json, '/' || name) FROM ({lines})"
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


def load(
    con: Connection,
    segment: Path,
    *alike: Path,
    leave_out: Collection[str] = (),
    aside: bool = False,
) -> Loaded:
    """Insert a segment's rows, as today's format has them, without the columns `leave_out`.

    The segments `alike` are read with it, as `in_groups` gives them. With `aside`, the rows go
    into temporary tables of the same names.
    """
    filled = set()
    columns = {
        table: {name: kind for name, kind in kinds.items() if name not in leave_out}
        for table, kinds in schema.tables().items()
    }

    def insert(table: str, source: str, present: Collection[str]) -> None:
        rows = schema.migrated(table, source, present, format_of(segment))
        name = schema.content_column(table)
        if aside:
            con.execute(schema.temporary(table))
        known = f"ANTI JOIN log_{table} USING ({name})" if name else ""
        once = f"QUALIFY row_number() OVER (PARTITION BY {name}) = 1" if name and alike else ""
        con.execute(f"INSERT INTO log_{table} BY NAME FROM ({rows}) {known} {once}")
        filled.add(table)

    if in_bundle(segment):
        table = _table_of(segment)
        if table in columns and list(columns[table]) != ["digest"]:
            present = _columns(con, segment) if segment.suffix == ".parquet" else columns[table]
            insert(table, rows_in(segment), columns[table].keys() & present)
        return Loaded(filled, set())
    # Snapshots come only in bundles, and a wide row type would slow every line.
    columns = {table: kinds for table, kinds in columns.items() if "digest" not in kinds}
    files = [segment, *alike]
    lines = f"SELECT *, file_index AS file FROM {_lines(files, columns)}"
    con.execute(f"CREATE OR REPLACE TEMP TABLE lines AS {lines}")
    counted = ", ".join(f'count("{table}")' for table in columns)
    by_file = con.execute(f"SELECT file, count(*), {counted} FROM lines GROUP BY file").fetchall()
    for place, table in enumerate(columns, 2):
        if any(counts[place] for counts in by_file):
            insert(table, _rows(table, "lines"), columns[table])
    con.execute("DROP TABLE lines")
    unread = {files[number]: total - sum(counts) for number, total, *counts in by_file}
    return Loaded(filled, {file for file, n in unread.items() if n and n > _is_torn(file)})


def in_groups(segments: Sequence[Path]) -> list[list[Path]]:
    """Put small files of lines together, since many runs at once leave one open each."""
    groups: dict[object, list[Path]] = {}
    for segment in segments:
        is_small = not in_bundle(segment) and 0 < segment.stat().st_size < _SMALL_BYTES
        groups.setdefault(format_of(segment) if is_small else segment, []).append(segment)
    return list(groups.values())


def _is_torn(segment: Path) -> bool:
    """Whether a kill cut the last line short, which is no damage: that record was never taken."""
    with segment.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() != b"\n"


def holds_input_rows(segment: Path) -> bool:
    return segment.name.startswith("inputs.")


def rows_in(*files: Path) -> str:
    """Write SQL for the rows in a bundle's files of one table, which are all of one kind."""
    table = _table_of(files[0])
    if files[0].suffix == ".parquet":
        return _parquet(*files)
    if files[0].suffix == ".tsv":
        return _input_rows(*files)
    return _rows(table, _lines(files, {table: schema.tables()[table]}))


def _table_of(file: Path) -> str:
    return file.name.partition(".")[0]


def _lines(files: Sequence[Path], tables: Mapping[str, schema.Columns]) -> str:
    types = ", ".join(f"{literal(table)}: {_struct(kinds)}" for table, kinds in tables.items())
    return f"read_json({_line_options(*files)}, columns = {{{types}}})"


def _rows(table: str, lines: str) -> str:
    return f'''(SELECT unnest("{table}") FROM {lines} WHERE "{table}" IS NOT NULL)'''


def _listed(files: Sequence[Path]) -> str:
    return f"[{', '.join(map(file_literal, files))}]"


def _parquet(*files: Path) -> str:
    return f"read_parquet({_listed(files)}, hive_partitioning = false)"


def _input_rows(*files: Path) -> str:
    """JSON holds no bare tab or line break, so it needs neither quotes nor escapes."""
    longest = max(2**21, *map(_longest_line, files)) + 1
    return (
        f"read_csv({_listed(files)}, columns = {{digest: 'VARCHAR', input: 'VARCHAR'}}, "
        "delim = '\t', new_line = '\\n', quote = '', escape = '', header = false, "
        f"auto_detect = false, max_line_size = {longest}, buffer_size = {2 * longest}, "
        "hive_partitioning = false)"
    )


def _columns(con: Connection, file: Path) -> list[str]:
    return [name for name, *_ in con.execute(f"FROM {_parquet(file)} LIMIT 0").description]


def _struct(columns: schema.Columns) -> str:
    fields = ", ".join(f'"{name}" {kind}' for name, kind in columns.items())
    return literal(f"STRUCT({fields})")


def _longest_line(file: Path) -> int:
    note = file.stem.rpartition(".")[2]
    return file.stat().st_size if note == "long" else int(note) if note.isdigit() else 0


def _line_options(*files: Path) -> str:
    longest = max(2**21, *map(_longest_line, files))
    return (
        f"{_listed(files)}, format = 'newline_delimited', ignore_errors = true, "
        f"maximum_object_size = {longest}, hive_partitioning = false"
    )

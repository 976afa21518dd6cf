"""Running a user's query and writing out its rows."""

import itertools
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

import duckdb
import orjson

from effortlab.output.terminal import aligned, escape_controls
from effortlab_analysis import print_csv
from effortlab_harness.errors import InputError
from effortlab_harness.store import Connection, Layout, connect

TABLE_ROWS = 200
CELL_WIDTH = 100

Rows = Iterator[Sequence[Any]]


def write_result(store: Path, query: str, form: str, out: TextIO) -> None:
    Layout(store).require()
    with connect(store) as con:
        con.execute("SET TimeZone = 'UTC'")
        try:
            names, rows = run_query(con, query)
            {"table": _table, "csv": write_csv, "json": _json}[form](names, rows, out)
        except duckdb.Error as error:
            raise InputError(f"The query failed. {error}") from None


def run_query(con: Connection, query: str) -> tuple[list[str], Rows]:
    """Run one SELECT, refusing any other statement. Returns its column names and rows."""
    statements = con.extract_statements(query)
    # PIVOT parses as several statements, so it is told by its first word.
    pivots = query.lstrip().upper().startswith("PIVOT") and ";" not in query.rstrip("; \n")
    if not pivots and (len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT):
        raise InputError(
            "`sql` runs one SELECT and changes nothing. Save rows with --format csv, or `export`."
        )
    con.execute(query)
    names = [column[0] for column in con.description]
    return names, itertools.chain.from_iterable(iter(lambda: con.fetchmany(512), []))


def _plain(value: object) -> object:
    return float(value) if isinstance(value, Decimal) else str(value)


def _dumps(value: object) -> str:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def as_text(value: object) -> str:
    if isinstance(value, bool | list | dict):
        return _dumps(value)
    return "" if value is None else str(value)


def _json(names: list[str], rows: Rows, out: TextIO) -> None:
    if len(set(names)) < len(names):
        raise InputError("Two columns of the result share a name. Rename one with AS.")
    lines = (_dumps(dict(zip(names, row, strict=True))) for row in rows)
    first = next(lines, "")
    out.write(f"[{first}")
    out.writelines(f",\n{line}" for line in lines)
    out.write("]\n")


def write_csv(names: list[str], rows: Rows, out: TextIO) -> None:
    spell = (lambda value: escape_controls(as_text(value))) if out.isatty() else as_text
    print_csv(names, rows, out, spell)


def _table(names: list[str], rows: Rows, out: TextIO) -> None:
    def cell(value: object) -> str:
        text = (
            "NULL" if value is None else f"{value:.6g}" if type(value) is float else as_text(value)
        )
        text = escape_controls(text[: CELL_WIDTH + 1]).replace("\n", "\\n").replace("\t", " ")
        return text if len(text) <= CELL_WIDTH else f"{text[: CELL_WIDTH - 3]}..."

    shown = [[cell(value) for value in row] for row in itertools.islice(rows, TABLE_ROWS)]
    out.write(aligned([escape_controls(name) for name in names], shown, left=len(names)) + "\n")
    if next(rows, None) is not None:
        out.write(f"(The first {TABLE_ROWS} rows. --format csv or json gives them all, uncut.)\n")

"""Writing CSV for people, in which text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

# The spaces are spelled out, since DuckDB's \s has only the ASCII ones.
_FORMULA = re.compile(
    "[\t\r]|[\\s\v\x1c-\x1f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[=+\\-@]"
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_ROWS_AT_ONCE = 2**16


def escape_formula(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def print_csv(
    names: Sequence[str],
    rows: Iterable[Iterable[object]],
    out: TextIO,
    spell: Callable[[object], str] = str,
    newline: str = "\n",
) -> None:
    """Write rows to a stream as they come, each value as `spell` gives it."""

    def cell(value: object) -> str:
        return escape_formula(spell(value)) if isinstance(value, str) else spell(value)

    lines = itertools.chain([names], rows)
    csv.writer(out, lineterminator=newline).writerows(map(cell, line) for line in lines)


def csv_header(names: Sequence[str]) -> bytes:
    print_csv(names, (), header := io.StringIO(), newline="\r\n")
    return header.getvalue().encode()


def csv_lines(rows: pa.Table) -> pa.ChunkedArray:
    """Each row as a line of CSV, with `escape_formula` applied to its text.

    The bytes are those of DuckDB's own writer, which takes twice as long over quotes, and cannot
    share the work between threads without holding every row.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    texts = (pa.string(), pa.large_string())
    others = [place for place, kind in enumerate(rows.schema.types) if kind not in texts]
    nothing, quote, apostrophe, comma, end = _marks()
    spelt = dict(zip(others, _as_text(rows.select(others)), strict=True)) if others else {}
    pieces = []
    for place, column in enumerate(rows.columns):
        text = spelt.get(place, column).cast(pa.large_string())
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            pieces += [text, comma]
            continue
        around = pc.if_else(pc.match_substring_regex(text, '[",#\r\n]|^$'), quote, nothing)
        before = nothing
        if place not in spelt:
            is_formula = pc.match_substring_regex(text, f"^(?:{_FORMULA.pattern})")
            is_number = pc.match_substring_regex(text, f"^(?:{_NUMBER.pattern})$")
            before = pc.if_else(pc.and_not(is_formula, is_number), apostrophe, nothing)
        pieces += [around, before, pc.replace_substring(text, '"', '""'), around, comma]
    return pc.binary_join_element_wise(*pieces[:-1], end, nothing, null_handling="replace")


def write_lines(lines: pa.ChunkedArray, file: BinaryIO) -> None:
    """Write freshly made texts one after another."""
    import pyarrow.compute as pc

    for chunk in filter(len, lines.chunks):
        # Arrow keeps a column's texts end to end, which is the file's own layout.
        file.write(chunk.buffers()[2][: pc.sum(pc.binary_length(chunk)).as_py()])


def write_csv(names: Sequence[str], rows: pa.Table, path: Path) -> None:
    with path.open("wb") as file:
        file.write(csv_header(names))
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            write_lines(csv_lines(rows.slice(start, _ROWS_AT_ONCE)), file)


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={"threads": 1, "arrow_large_buffer_size": True})
    return con.execute("SET GLOBAL TimeZone = 'UTC'")


@cache
def _marks() -> list[pa.Scalar]:
    """The fixed pieces of a line. `pa.scalar` would import pandas."""
    with _engine().cursor() as con:
        marks = con.sql("SELECT unnest(?)", params=[["", '"', "'", ",", "\r\n"]])
        return list(marks.to_arrow_table()[0])


def _as_text(values: pa.Table) -> list[pa.ChunkedArray]:
    """Each column as DuckDB spells it."""
    with _engine().cursor() as con:
        con.register("cells", values.__arrow_c_stream__())
        return list(con.sql("SELECT COLUMNS(*)::VARCHAR FROM cells").to_arrow_table().columns)

"""Writing CSV for people, in which text stays text when a spreadsheet opens it."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import duckdb

if TYPE_CHECKING:
    import pyarrow as pa

# The spaces are spelled out, since DuckDB's \s has only the ASCII ones.
_FORMULA = re.compile(
    "[\t\r]|[\\s\v\x1c-\x1f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[=+\\-@]"
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def escape_formula(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def escape_formula_in_sql(text: str) -> str:
    """`escape_formula` as a DuckDB expression."""
    return (
        f"CASE WHEN regexp_matches({text}, '^(?:{_FORMULA.pattern})') "
        f"AND NOT regexp_full_match({text}, '{_NUMBER.pattern}') "
        f"THEN '''' || {text} ELSE {text} END"
    )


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


def write_csv(names: Sequence[str], parts: Iterable[pa.Table], path: Path) -> None:
    """Write Arrow tables of one schema as one CSV file, by DuckDB, which is many times as fast."""
    import pyarrow as pa

    print_csv(names, (), header := io.StringIO(), newline="\r\n")
    # Written first, so that a file which another program holds gives the usual error.
    path.write_bytes(header.getvalue().encode())
    filled = (part for part in parts if len(part))
    if (first := next(filled, None)) is None:
        return
    faults: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for part in itertools.chain([first], filled):
                yield from part.to_batches()
        except BaseException as fault:  # DuckDB would pass on only its text, even of a Ctrl-C.
            faults.append(fault)

    texts = (pa.string(), pa.large_string())
    cells = (
        escape_formula_in_sql(f"#{place}") if kind in texts else f"#{place}"
        for place, kind in enumerate(first.schema.types, 1)
    )
    options = "FORMAT csv, HEADER false, USE_TMP_FILE false, PREFIX ?, SUFFIX ?, NEW_LINE ?"
    with _engine().cursor() as con:
        rows = pa.RecordBatchReader.from_batches(first.schema, batches())
        con.register("rows", rows.__arrow_c_stream__())
        con.execute(
            f"COPY (SELECT {', '.join(cells)} FROM rows) TO ? ({options})",
            [str(path.absolute()), header.getvalue(), "\r\n", "\r\n"],
        )
    if faults:
        raise faults[0]


@cache
def _engine() -> duckdb.DuckDBPyConnection:
    # More threads would keep the order by holding rows without bound.
    return duckdb.connect(config={"threads": 1})

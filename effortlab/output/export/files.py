"""Writing a table of answers as Parquet, CSV, JSON Lines or an Excel workbook."""

import csv
import io
import itertools
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import duckdb
import pyarrow as pa

from effortlab.output.export.columns import TEXT
from effortlab.output.export.table import AnswerTable, Column
from effortlab_analysis.spreadsheet import escape_formula, escape_formula_in_sql
from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.store.database import engine, literal

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 2**20, 2**14, 32_767
_CUT = " [cut]"


def write_file(table: AnswerTable, out: Path, form: str) -> None:
    """The file appears whole or not at all."""
    draft = out.with_name(f".{out.name}.{secrets.token_hex(4)}").absolute()
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch()
            WRITERS[form](table, draft)
            draft.replace(out)
        finally:
            draft.unlink(missing_ok=True)
    except (OSError, duckdb.IOException) as error:
        why = getattr(error, "strerror", error)
        raise InputError(f"{out}: cannot be written ({why}). Choose another --out.") from None


def write_stream(table: AnswerTable, out: BinaryIO, form: str) -> None:
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        write_file(table, path := Path(folder) / "answers", form)
        with path.open("rb") as file:
            shutil.copyfileobj(file, out)


def _copy(parts: Iterator[pa.Table], path: Path, options: str) -> None:
    first = next(parts)
    faults: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for part in itertools.chain([first], parts):
                yield from part.to_batches()
        except BaseException as fault:  # DuckDB would pass on only its text, even of a Ctrl-C.
            faults.append(fault)

    with engine(threads=1) as con:
        rows = pa.RecordBatchReader.from_batches(first.schema, batches())
        con.register("rows", rows.__arrow_c_stream__())
        options = f"FORMAT csv, HEADER false, USE_TMP_FILE false, {options}"
        con.execute(f"COPY rows TO {literal(path)} ({options})")
    if faults:
        raise faults[0]


def _jsonl(table: AnswerTable, path: Path) -> None:
    """The values as they were read."""
    line = "to_json(struct_pack(*COLUMNS(*)))"
    _copy(table.arrow_parts(lambda column: column.sql, line), path, "QUOTE '', NEW_LINE '\\n'")


def _parquet(table: AnswerTable, path: Path) -> None:
    import pyarrow.parquet as pq

    parts = table.arrow_parts()
    first = next(parts)
    # Dictionaries take as long as all the rest, and zstd leaves them little to gain.
    options = {"compression": "zstd", "use_dictionary": False, "store_schema": False}
    with pq.ParquetWriter(path, first.schema, **options) as file:
        for part in itertools.chain([first], parts):
            file.write_table(part)


def _csv_cell(column: Column) -> str:
    is_text = column.as_text or column.shape == TEXT
    return escape_formula_in_sql(column.text()) if is_text else f"({column.sql})::VARCHAR"


def _csv(table: AnswerTable, path: Path) -> None:
    header = io.StringIO()
    csv.writer(header).writerow(map(escape_formula, table.columns))
    end = literal("\r\n" if len(table.rows) else "")
    options = f"NEW_LINE '\\r\\n', PREFIX {literal(header.getvalue())}, SUFFIX {end}"
    _copy(table.arrow_parts(_csv_cell), path, options)


def _excel_cell(column: Column) -> str:
    """Excel has no time zones and no nested values."""
    if isinstance(column.shape, str) and column.shape != "TIMESTAMPTZ":
        return column.typed()
    return column.text()


def _excel(table: AnswerTable, path: Path) -> None:
    import xlsxwriter

    count = len(table.rows)
    if count >= _EXCEL_ROWS or len(table.columns) > _EXCEL_COLUMNS:
        raise InputError(
            f"{count:,} rows of {len(table.columns):,} columns do not fit a worksheet. "
            "Export to Parquet or CSV."
        )
    options = {
        "constant_memory": True,
        "use_zip64": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd",
    }
    cut = 0
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet("answers")
        sheet.freeze_panes(1, 0)
        bold, moment = (
            book.add_format({"bold": True}),
            book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
        )
        for place, name in enumerate(table.columns):
            sheet.set_column(place, place, 20)
            sheet.write_string(0, place, name, bold)
        parts = table.parts(_excel_cell, lambda con, query: con.execute(query).fetchall())
        for number, row in enumerate(itertools.chain.from_iterable(parts), 1):
            for place, value in enumerate(row):
                if isinstance(value, str):
                    if len(value) > _EXCEL_CHARACTERS:
                        value, cut = value[: _EXCEL_CHARACTERS - len(_CUT)] + _CUT, cut + 1
                    sheet.write_string(number, place, value)
                elif type(value) is int and abs(value) >= 10**15:  # Excel keeps 15 digits.
                    sheet.write_string(number, place, str(value))
                elif value is not None:
                    sheet.write(
                        number, place, value, moment if isinstance(value, datetime) else None
                    )
    if cut:
        log("cut", cells=cut, why="a cell holds 32,767 characters; Parquet and CSV have no limit")


WRITERS: dict[str, Callable[[AnswerTable, Path], None]] = {
    "parquet": _parquet,
    "csv": _csv,
    "jsonl": _jsonl,
    "xlsx": _excel,
}

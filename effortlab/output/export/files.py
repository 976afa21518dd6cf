"""Writing a table of answers as Parquet, CSV, JSON Lines or an Excel workbook."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import duckdb
import pyarrow as pa

from effortlab.output.export import openai_batch
from effortlab.output.export.parts import AnswerTable, Column
from effortlab_analysis import csv_header, csv_lines, write_lines
from effortlab_harness import replacing
from effortlab_harness.errors import InputError
from effortlab_harness.log import log
from effortlab_harness.store import literal

_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CHARACTERS = 2**20, 2**14, 32_767
_CUT = " [cut]"


def write_file(table: AnswerTable, out: Path, form: str) -> None:
    """Write the table to `out`, which appears whole or not at all."""
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as draft:
            WRITERS[form](table, draft)
    except (OSError, duckdb.IOException) as error:
        why = getattr(error, "strerror", error)
        raise InputError(f"{out}: cannot be written ({why}). Choose another --out.") from None


def write_stream(table: AnswerTable, out: BinaryIO, form: str) -> None:
    with tempfile.TemporaryDirectory(prefix="effortlab-") as folder:
        write_file(table, path := Path(folder) / "answers", form)
        with path.open("rb") as file:
            shutil.copyfileobj(file, out)


def _write_text(path: Path, header: bytes, parts: Iterator[pa.ChunkedArray]) -> None:
    with path.open("wb") as file:
        file.write(header)
        for lines in parts:
            write_lines(lines, file)


def _jsonl(table: AnswerTable, path: Path) -> None:
    """Write a JSON object on each line, with the values as they were read."""
    # Joined as text, since `to_json` of a whole row would parse each field of JSON once more.
    members = ", ',', ".join(
        f"to_json({literal(name)})::VARCHAR, ':', "
        f"coalesce(if(typeof(#{n}) = 'JSON', #{n}::VARCHAR, to_json(#{n})::VARCHAR), 'null')"
        for n, name in enumerate(table.columns, 1)
    )
    line = f"concat('{{', {members}, '}}\n')"
    parts = table.arrow_parts(lambda column: column.sql, line)
    _write_text(path, b"", (part[0] for part in parts))


def _parquet(table: AnswerTable, path: Path) -> None:
    import pyarrow.parquet as pq

    parts = table.typed_parts()
    first = next(parts)
    # Dictionaries take as long as all the rest, and zstd leaves them little to gain.
    options = {"compression": "zstd", "use_dictionary": False}
    with pq.ParquetWriter(path, first.schema, **options) as file:
        for part in itertools.chain([first], parts):
            file.write_table(part)


def _csv(table: AnswerTable, path: Path) -> None:
    lines = table.parts(Column.text, lambda con, query: csv_lines(con.sql(query).to_arrow_table()))
    _write_text(path, csv_header(list(table.columns)), lines)


def _excel_cell(column: Column) -> str:
    """SQL for a worksheet's cell: text where Excel lacks the type, as for zones and lists."""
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
    "openai-batch": openai_batch.write_lines,
}

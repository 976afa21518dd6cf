"""Writing a table of answers as Parquet, CSV or JSON Lines."""

import csv
import io
import secrets
from pathlib import Path
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from effortlab.exporting.columns import as_text
from effortlab.exporting.table import AnswerTable
from effortlab_analysis.spreadsheet import inert
from effortlab_harness.errors import InputError

_ROW_GROUP_BYTES = 32 * 2**20


def write_file(table: AnswerTable, out: Path, form: str) -> None:
    """The file appears whole or not at all."""
    draft = out.with_name(f".{out.name}.{secrets.token_hex(4)}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                WRITERS[form](table, file)
            draft.replace(out)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written ({error.strerror}). Choose another --out."
        ) from None


def _parquet(table: AnswerTable, file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, table.schema, compression="zstd") as writer:
        group: list[pa.RecordBatch] = []
        for batch in table.batches():
            group.append(batch)
            if sum(part.nbytes for part in group) > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _json_lines(table: AnswerTable, file: IO[bytes]) -> None:
    names = table.schema.names
    for record in table.records:
        line = dict(zip(names, record, strict=True))
        file.write(orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE))


def _csv(table: AnswerTable, file: IO[bytes]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_cell, table.schema.names))
    writer.writerows(map(_cell, record) for record in table.records)
    text.detach()


def _cell(value: Any) -> str:
    return "" if value is None else inert(as_text(value))


WRITERS = {"parquet": _parquet, "csv": _csv, "jsonl": _json_lines}

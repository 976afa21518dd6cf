"""Converting the tables of pandas, polars and others to Arrow, and answers back to them."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from effortlab.api.results import to_pandas
from effortlab.output.export.parts import SOURCE
from effortlab_harness import InMemory, Input
from effortlab_harness.errors import InputError
from effortlab_harness.studies.prompts import UserCheck, schema_of, wrap_check

ModelLike = str | Mapping[str, Any]
"""`"openai/gpt-5.6-luna"`, or the keys of a manifest's `[[models]]`."""
SchemaLike = Mapping[str, Any] | type[BaseModel]

_ROWS_AT_ONCE = 1024


def as_check(
    given: Any, schema: SchemaLike | None
) -> tuple[UserCheck | None, Mapping[str, Any] | None]:
    """Turn a pydantic model into a JSON schema, and add its validators to the check."""
    check = wrap_check(given) if given else None
    if isinstance(schema, type):
        document = schema_of(schema, "schema").document
        check, schema = (check or UserCheck()).with_model(schema), document
    return check, schema


def as_inputs(values: Mapping[str, Any]) -> tuple[dict[str, Input], str]:
    """Turn tables, templates and schemas into values of `[prompts]`, and hash them together."""
    inputs = {key: _as_input(key, value) for key, value in values.items() if value is not None}
    digests = {
        key: given.sha256 if isinstance(given, InMemory) else str(given.absolute())
        for key, given in inputs.items()
    }
    return inputs, _sha256(orjson.dumps(digests))


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _as_input(key: str, value: Any) -> Input:
    if isinstance(value, Path | InMemory):
        return value
    if key in ("file", "examples"):
        label = "prompts" if key == "file" else key
        # Stored runs know the table by this name, and another would amend their protocol.
        return InMemory(label, to_arrow(as_table(value)), f"{key}.parquet")
    return InMemory(key, value if isinstance(value, str) else orjson.dumps(dict(value)).decode())


def _library(value: object) -> str:
    """Name the library that a value is from, without importing any."""
    return type(value).__module__.partition(".")[0]


def as_table(rows: Any) -> Any:
    """Bring any kind of rows to a table of its library. A lone column becomes `prompt`."""
    if isinstance(rows, str):
        raise InputError("prompts is one string. Put it in a list, or make a file's name a Path.")
    if isinstance(rows, pa.Array | pa.ChunkedArray):
        return pa.table({"prompt": rows})
    if _library(rows) == "polars":
        rows = rows.to_frame("prompt") if hasattr(rows, "to_frame") else rows
        return rows.lazy().collect()
    if _library(rows) == "datasets" and not isinstance(rows, Mapping):
        # Unlike `.data`, this follows the dataset's filters and shuffles.
        parts = list(rows.with_format("arrow").iter(_ROWS_AT_ONCE))
        return pa.concat_tables(parts).to_reader() if parts else pa.table({})
    if isinstance(rows, pd.Series):
        return pd.DataFrame({"prompt": rows})
    if isinstance(rows, Path | pd.DataFrame) or hasattr(rows, "__arrow_c_stream__"):
        return rows
    if isinstance(rows, Mapping) or not hasattr(rows, "__iter__"):
        raise InputError(
            f"prompts is a {type(rows).__name__}. Give one table, or a list of dicts or strings."
        )
    rows = list(rows)
    if rows and all(isinstance(row, Mapping) for row in rows):
        # As objects, so that a missing value turns no integers into floats.
        return pd.DataFrame(rows, dtype=object)
    return pd.DataFrame({"prompt": rows})


def to_arrow(table: Any) -> pa.Table:
    """Convert a pandas or polars frame, or anything that gives an Arrow stream."""
    if isinstance(table, pd.DataFrame):
        table = _from_pandas(table)
    elif _library(table) == "polars":
        table = table.to_arrow()  # Its own stream has string views, which Parquet lacks.
    return pa.RecordBatchReader.from_stream(table).read_all()


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    named = [level for level in frame.index.names if level and level not in frame.columns]
    flat = frame.reset_index(named) if named else frame
    columns = []
    for _, column in flat.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # Mixed types, such as text with some numbers.
            columns.append(pa.array(column.map(str, na_action="ignore"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in flat.columns])


def like(prompts: Any, answers: pa.Table) -> Any:
    """Give the answers in the library of `prompts`, whose columns keep that library's types."""
    if isinstance(prompts, pd.DataFrame):
        rows = prompts.iloc[_row_of_each(answers, len(prompts))]
        frame = to_pandas(answers).set_axis(rows.index)
        for name, column in _returned_as(prompts.columns, answers).items():
            frame[column] = pd.Series(rows[name].array, rows.index, rows[name].dtype)
        return frame
    is_polars = _library(prompts) == "polars"
    if not (is_polars or isinstance(prompts, pa.Table | pa.RecordBatch)):
        return to_pandas(answers)
    if _returned_as(["id"], answers) == {"id": "input_id"}:  # Here `id` itself keeps its type.
        own = answers.field("input_id").with_name("id")
        answers = answers.set_column(0, own, answers["input_id"]).drop_columns("input_id")
    if not is_polars:
        return answers
    rows = prompts[_row_of_each(answers, len(prompts))]
    returned = _returned_as(prompts.columns, answers).items()
    frame = sys.modules["polars"].from_arrow(answers)
    return frame.with_columns(rows[name].alias(column) for name, column in returned)


def _row_of_each(answers: pa.Table, rows: int) -> list[int]:
    """Answers come in the rows' order, and each row has one for every arm and generation."""
    each = len(answers) // rows
    return [answer // each for answer in range(len(answers))]


def _returned_as(names: Iterable[Any], answers: pa.Table) -> dict[Any, str]:
    """Find each input column among the answers, where `input_` goes before a name that is taken."""
    columns = {f.metadata[SOURCE].decode(): f.name for f in answers.schema if f.metadata}
    return {name: columns[known] for name in names if (known := str(name).strip()) in columns}

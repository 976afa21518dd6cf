"""A run's answers in the order of its input rows, as a stream of records."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from effortlab.exporting.columns import TEXT, common_type, fit, schema_fields, type_of
from effortlab_harness.dispatch.key import prompt_hash
from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection, file_literal
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.prompts.job import PromptsJob

_LEADING = {"id": TEXT, "model": TEXT, "effort": TEXT, "generation": pa.int64(), "state": TEXT}
_TRAILING = {"text": TEXT, "problem": TEXT, "key": TEXT}
_ANSWER = "id, model, effort, generation, state, text, reason, key"
_LISTED = pa.schema({"position": pa.int64(), "id": TEXT, "prompt_hash": TEXT})
_BATCH_ROWS = 1024


@dataclass(frozen=True, slots=True)
class AnswerTable:
    schema: pa.Schema
    records: Iterator[list[Any]]
    """Values as they were read, in the order of the schema."""
    states: dict[str, int]
    simulated: bool

    def batches(self) -> Iterator[pa.RecordBatch]:
        while records := list(islice(self.records, _BATCH_ROWS)):
            columns = [
                [fit(value, kind) for value in column]
                for column, kind in zip(zip(*records, strict=True), self.schema.types, strict=True)
            ]
            yield pa.record_batch(columns, schema=self.schema)


@contextmanager
def answer_table(store: Path, run: str, job: PromptsJob | None) -> Iterator[AnswerTable]:
    """One record for each answer. With `job`, its input row and the schema's fields as well."""
    with connect(store, lean=True) as con, tempfile.TemporaryDirectory() as scratch:
        listed = con.execute("SELECT run, hashes, simulated FROM runs ORDER BY run").fetchall()
        runs = {name: details for name, *details in listed}
        if run not in runs:
            raise InputError(
                f"{store} has no run named {run!r}. Run the manifest first, name another "
                "--store, or add --rehearse for a rehearsal."
            )
        hashes, simulated = runs[run]
        counting = "SELECT state, count(*) FROM states WHERE run = ? GROUP BY 1 ORDER BY 1 DESC"
        states = dict(con.execute(counting, [run]).fetchall())
        if job is None:
            query = f"SELECT {_ANSWER} FROM answers WHERE run = ? ORDER BY 1, 2, 3, 4"
            yield AnswerTable(
                pa.schema(_LEADING | _TRAILING), _fetch(con, query, run), states, simulated
            )
            return
        listing = Path(scratch) / "rows.parquet"
        inputs = _list_rows(job, listing)
        con.execute(f"CREATE TEMP VIEW listed AS FROM read_parquet({file_literal(listing)})")
        if orjson.loads(hashes).get("schema") != job.hashes().get("schema"):
            raise _changed(run, "its schema")
        _refuse_changed_rows(con, run)
        schema = job.reply_schema()
        fields = schema_fields(schema.document) if schema else {}
        query = (
            f"SELECT position, {_ANSWER} FROM answers JOIN listed USING (id) "
            "WHERE run = ? ORDER BY position, model, effort, generation"
        )
        records = _joined(_fetch(con, query, run), job, list(inputs), list(fields))
        yield AnswerTable(_named(inputs, fields), records, states, simulated)


def _list_rows(job: PromptsJob, listing: Path) -> dict[str, pa.DataType]:
    """Write each row's place, id and prompt hash, and return the types of the input columns."""
    types: dict[str, set[pa.DataType]] = {}
    id_columns = {"id", "Id", "ID"} if job.id_name.lower() == "id" else set()

    def listed() -> Iterator[dict[str, Any]]:
        for position, (row, task) in enumerate(job.rows()):
            for name, value in row.items():
                seen = types.setdefault(name, set())
                if value is not None and value != "":
                    seen.add(type_of(value))
            digest = prompt_hash(orjson.dumps(task.prompt.messages))
            yield {"position": position, "id": task.id, "prompt_hash": digest}

    rows = listed()
    with pq.ParquetWriter(listing, _LISTED) as writer:
        while part := list(islice(rows, 50_000)):
            writer.write_table(pa.Table.from_pylist(part, _LISTED))
    return {name: common_type(seen) for name, seen in types.items() if name not in id_columns}


def _refuse_changed_rows(con: Connection, run: str) -> None:
    """A row that was edited or moved must never appear beside another's answer."""
    changed = con.execute(
        "SELECT id FROM (SELECT DISTINCT id, prompt_hash FROM states WHERE run = ?) AS asked "
        "FULL JOIN listed USING (id) "
        "WHERE asked.prompt_hash IS DISTINCT FROM listed.prompt_hash "
        "OR id IN (SELECT id FROM listed GROUP BY id HAVING count(*) > 1) "
        "ORDER BY position, id LIMIT 1",
        [run],
    ).fetchone()
    if changed:
        raise _changed(run, f"the prompt with the id {changed[0]!r}")


def _changed(run: str, what: str) -> InputError:
    return InputError(
        f"{what} has changed since {run!r} was last run, so the inputs no longer match the "
        "answers. Run the manifest again, or export with --answers-only."
    )


def _fetch(con: Connection, query: str, run: str) -> Iterator[list[Any]]:
    con.execute(query, [run])
    while records := con.fetchmany(_BATCH_ROWS):
        yield from map(list, records)


def _joined(
    answers: Iterator[list[Any]], job: PromptsJob, inputs: list[str], fields: list[str]
) -> Iterator[list[Any]]:
    # Both streams are in the file's order, so the bulky inputs need no sorting.
    rows = job.rows()
    at = -1
    for position, identity, *arm, text, problem, key in answers:
        if position != at:
            at, (row, _) = position, next(rows)
            cells = [row.get(name) for name in inputs]
        values = _fields_in(text) if fields and text else {}
        yield [identity, *arm, *cells, *map(values.get, fields), text, problem, key]


def _fields_in(text: str) -> dict[str, Any]:
    try:
        reply = orjson.loads(text)
    except orjson.JSONDecodeError:  # A Batch line may ask for plain text among others' JSON.
        return {}
    return reply if isinstance(reply, dict) else {}


def _named(inputs: dict[str, pa.DataType], fields: dict[str, pa.DataType]) -> pa.Schema:
    """Where names collide, the answer's own columns keep theirs, and then the schema's fields."""
    taken = set(_LEADING | _TRAILING)

    def free(columns: dict[str, pa.DataType], prefix: str) -> dict[str, pa.DataType]:
        renamed = {}
        for name, kind in columns.items():
            while name.lower() in taken:
                name = prefix + name
            taken.add(name.lower())
            renamed[name] = kind
        return renamed

    reply = free(fields, "reply_")
    return pa.schema(_LEADING | free(inputs, "input_") | reply | _TRAILING)

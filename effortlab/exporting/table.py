"""A run's answers in the order of its input rows, as a query that DuckDB runs and writes."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from effortlab.exporting.columns import TEXT, Shape, schema_fields
from effortlab.exporting.inputs import attach_inputs, pointer
from effortlab_harness.errors import InputError
from effortlab_harness.store.database import Connection, literal, transaction
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.manifest import Manifest
from effortlab_harness.studies.prompts.job import PromptsJob

if TYPE_CHECKING:
    import pyarrow as pa

_DETAILS = {
    "reasoning": TEXT,
    **dict.fromkeys(("input_tokens", "output_tokens", "reasoning_tokens"), "BIGINT"),
    **dict.fromkeys(("cost_usd", "seconds"), "DOUBLE"),
}


@dataclass(frozen=True, slots=True)
class Column:
    sql: str
    shape: Shape = TEXT
    is_json: bool = False

    def typed(self) -> str:
        """Null where the value does not fit, so that no reply stops an export."""
        if not self.is_json:
            return self.sql
        return f"json_transform({self.sql}, {literal(orjson.dumps(self.shape).decode())})"


@dataclass(frozen=True, slots=True)
class AnswerTable:
    con: Connection
    columns: dict[str, Column]
    source: str
    """A query whose rows are in order, and which the columns are computed from."""
    states: dict[str, int]
    simulated: bool

    def query(self, cell: Callable[[Column], str] = Column.typed) -> str:
        named = (f"{cell(column)} AS {_quoted(name)}" for name, column in self.columns.items())
        return f"SELECT {', '.join(named)} FROM ({self.source})"

    def arrow(self) -> pa.Table:
        self.con.execute("SET arrow_large_buffer_size = true")
        return transaction(self.con, lambda: self.con.sql(self.query()).to_arrow_table())


def rows_job(manifest: Manifest, store: Path) -> PromptsJob | None:
    """What reads the manifest's input rows. A study has none."""
    return PromptsJob(manifest.prompts, store=store) if manifest.prompts else None


@contextmanager
def answer_table(
    store: Path,
    run: str,
    job: PromptsJob | None,
    *,
    details: bool = False,
    wide: bool = False,
    memory_mb: int = 1024,
) -> Iterator[AnswerTable]:
    """One record for each answer. With `job`, its input row and the schema's fields as well."""
    with connect(store, memory_mb=memory_mb) as con, tempfile.TemporaryDirectory() as scratch:
        con.execute("SET TimeZone = 'UTC'")
        found = con.execute("SELECT simulated, arms FROM runs WHERE run = ?", [run]).fetchone()
        if found is None:
            raise InputError(
                f"{store} has no run named {run!r}. Run the manifest first, name another "
                "--store, or add --rehearse for a rehearsal."
            )
        counts = con.execute(
            "SELECT model, effort, variant, state, count(*) FROM states WHERE run = ? "
            "GROUP BY ALL ORDER BY state DESC",
            [run],
        ).fetchall()
        states: dict[str, int] = {}
        for *_, state, count in counts:
            states[state] = states.get(state, 0) + count
        arms = sorted({row[:3] for row in counts})
        inputs = attach_inputs(con, run, job, Path(scratch)) if job else {}
        schema = job.reply_schema() if job else None
        fields = schema_fields(schema.document) if schema else {}
        answers = _Answers(
            run, inputs if job else None, fields, details, _has_logprobs(con, details)
        )
        source, columns = answers.wide(arms) if wide else answers.long(arms)
        yield AnswerTable(con, columns, source, states, found[0])


def _has_logprobs(con: Connection, details: bool) -> bool:
    query = "SELECT 1 FROM log_attempts WHERE logprobs IS NOT NULL LIMIT 1"
    return details and con.execute(query).fetchone() is not None


Arms = list[tuple[str, str, str]]


@dataclass(frozen=True, slots=True)
class _Answers:
    run: str
    inputs: Mapping[str, Shape] | None
    fields: Mapping[str, Shape]
    details: bool
    logprobs: bool

    def long(self, arms: Arms) -> tuple[str, dict[str, Column]]:
        names = ["id", "model", "effort", *["variant"] * _has_variants(arms)]
        leading = {name: Column(name) for name in names}
        leading |= {"generation": Column("generation::BIGINT", "BIGINT"), "state": Column("state")}
        trailing = {"text": Column("text"), "problem": Column("reason"), **self._details("")}
        trailing["key"] = Column("key")
        # Where names collide, the answer's own columns keep theirs, and then the schema's fields.
        taken = set(leading | trailing)
        reply = _free(_parts("reply", self.fields), "reply_", taken)
        inputs = _free(_parts("cells", self.inputs or {}), "input_", taken)
        order = "model, effort, variant, generation"
        rows = self._sorted(self._rows, order)
        source = f"SELECT *, {_split('text', self.fields)} AS reply FROM ({rows})"
        return source, leading | inputs | reply | trailing

    def wide(self, arms: Arms) -> tuple[str, dict[str, Column]]:
        joined = f"(SELECT DISTINCT id, generation FROM wanted WHERE run = {literal(self.run)})"
        leading = {"id": Column("id"), "generation": Column("generation::BIGINT", "BIGINT")}
        columns, replies = {}, []
        for number, arm in enumerate(arms):
            name, at = "/".join(arm if _has_variants(arms) else arm[:2]), f"arm{number}"
            kept = ["state", "text", *self._details("")]
            joined += (
                f" LEFT JOIN (SELECT id, generation, {', '.join(f'{c} AS {at}_{c}' for c in kept)} "
                f"FROM {self._rows} WHERE (model, effort, variant) = "
                f"({', '.join(map(literal, arm))})) USING (id, generation)"
            )
            replies.append(f"{_split(f'{at}_text', self.fields)} AS {at}_reply")
            own = {"state": Column(f"{at}_state"), **self._details(f"{at}_")}
            parts = _free(_parts(f"{at}_reply", self.fields), "reply_", set(own)) | own
            columns[name] = Column(f"{at}_text")
            columns |= {f"{name}:{part}": column for part, column in parts.items()}
        taken = set(leading)
        columns = _free(columns, "arm_", taken)
        inputs = _free(_parts("cells", self.inputs or {}), "input_", taken)
        source = f"SELECT *, {', '.join(replies)} FROM ({self._sorted(joined, 'generation')})"
        return source, leading | inputs | columns

    @property
    def _rows(self) -> str:
        view = "results" if self.details else "answers"
        kept = ", ".join(
            ["id, model, effort, variant, generation, state, text, reason, key", *self._details("")]
        )
        return f"(SELECT {kept} FROM {view} WHERE run = {literal(self.run)})"

    def _sorted(self, rows: str, order: str) -> str:
        if self.inputs is None:
            return f"FROM {rows} ORDER BY id, {order}"
        joined = f"FROM {rows} JOIN input_rows USING (id) ORDER BY input_row, {order}"
        return f"SELECT *, {_split('input', self.inputs)} AS cells FROM ({joined})"

    def _details(self, prefix: str) -> dict[str, Column]:
        shapes = _DETAILS if self.details else {}
        columns = {name: Column(prefix + name, shape) for name, shape in shapes.items()}
        if self.logprobs:
            columns["logprobs"] = Column(f"{prefix}logprobs", _LOGPROBS, is_json=True)
        return columns


_TOKEN: dict[str, Shape] = {"token": TEXT, "logprob": "DOUBLE"}
_LOGPROBS: Shape = [{**_TOKEN, "top_logprobs": [_TOKEN]}]


def _has_variants(arms: Arms) -> bool:
    return any(variant != "default" for *_, variant in arms)


def _split(document: str, names: Mapping[str, Shape]) -> str:
    """The values of these keys as a list, from one parse. A Batch line may ask for plain text."""
    if not names:
        return "NULL"
    return f"try(json_extract({document}, [{', '.join(map(pointer, names))}]))"


def _parts(values: str, shapes: Mapping[str, Shape]) -> dict[str, Column]:
    return {
        name: Column(f"{values}[{number}]", shape, is_json=True)
        for number, (name, shape) in enumerate(shapes.items(), 1)
    }


def _free(columns: dict[str, Column], prefix: str, taken: set[str]) -> dict[str, Column]:
    renamed = {}
    for name, column in columns.items():
        while not name or name.lower() in taken:
            name = prefix + name
        taken.add(name.lower())
        renamed[name] = column
    return renamed


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

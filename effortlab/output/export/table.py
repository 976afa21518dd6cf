"""A run's answers in the order of its input rows."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import orjson
import pyarrow as pa

from effortlab.designs.base import EVERY_ANSWER, AnswerViews
from effortlab.output.export.columns import (
    TEXT,
    Shape,
    renamed_apart,
    schema_fields,
    struct_members,
)
from effortlab.output.export.inputs import attach_inputs, pointer
from effortlab.output.export.parts import AnswerTable, Column
from effortlab_harness.errors import InputError
from effortlab_harness.store import (
    LONG_COLUMNS,
    Connection,
    Layout,
    accepted_text,
    briefly,
    explaining_faults,
    literal,
    scratch_home,
    with_replies,
)
from effortlab_harness.studies.prompts import PromptsJob

_MEMORY_MB = 200
"""What DuckDB may use to find the rows. Beyond it, it spills to the store's work folder."""
_TOKEN: dict[str, Shape] = {"token": TEXT, "logprob": "DOUBLE"}
_LOGPROBS: Shape = [{**_TOKEN, "top_logprobs": [_TOKEN]}]
_DETAILS = {
    "reasoning": TEXT,
    **dict.fromkeys(("input_tokens", "output_tokens", "reasoning_tokens"), "BIGINT"),
    **dict.fromkeys(("cost_usd", "seconds"), "DOUBLE"),
}


_GENERATION = {"generation": Column("generation::BIGINT", "BIGINT")}


@contextmanager
def answer_table(
    store: Path,
    run: str,
    job: PromptsJob | None,
    *,
    details: bool = False,
    wide: bool = False,
    only: str = "",
    attempt_columns: Sequence[str] = (),
    views: AnswerViews = EVERY_ANSWER,
) -> Iterator[AnswerTable]:
    """Gather a run's answers. With `job`, add their input rows and the schema's fields.

    `only` is SQL for a condition on `state` and `key`, which keeps some rows of a long table.
    That is read from `views`, and a wide table has every arm's answer.
    """
    home = scratch_home(Layout(store))
    with (
        explaining_faults(home),
        tempfile.TemporaryDirectory(prefix="export-", dir=home) as scratch,
    ):
        with briefly(store, memory_mb=_MEMORY_MB) as con:
            found = con.execute("SELECT simulated FROM runs WHERE run = ?", [run]).fetchone()
            if found is None:
                raise InputError(
                    f"{store} has no run named {run!r}. Run the manifest first, name another "
                    "--store, or add --rehearse for a rehearsal."
                )
            views = EVERY_ANSWER if wide else views
            arms, states = _count(con, run, views.states)
            typed = job.typed_columns() if job else None
            inputs = attach_inputs(con, run, job, typed, Path(scratch)) if job and typed else {}
            schema = job.reply_schema() if job else None
            fields = schema_fields(schema.document) if schema else {}
            extras = dict.fromkeys(views.columns, TEXT) | _calls(con, run) | _extras(con, details)
            source = f"{views.results if details else views.states} WHERE run = {literal(run)}"
            query, order, columns, prefixes = (_wide if wide else _long)(
                source, arms, fields, extras
            )
            parsed: dict[str, str] = {}
            for at in prefixes:
                parsed |= _parses(f"{at}reply", accepted_text(at), fields)
            if job:
                query, order[0] = f"FROM ({query}) JOIN input_places USING (id)", "input_row"
                parsed |= _parses("cells", "input", inputs)
            cells = "FROM input_rows"
            if only:
                query = f"FROM ({query}) WHERE {only}"
                cells += " WHERE hash(digest) IN (SELECT hash(input_digest) FROM unsorted)"
            rows = with_replies(
                con,
                run,
                query,
                order,
                Path(scratch),
                prefixes=prefixes,
                long_columns=[*(name for name in extras if name in LONG_COLUMNS), *attempt_columns],
                inputs=cells if job else None,
            )
        attached = job.attachment_columns() if job else ()
        given, lent = _parts("cells", inputs), dict[str, str]()
        for name, kind in typed.types.items() if typed else ():
            if name in given:
                given[name] = _from_arrow(given[name], name, kind, lent, name in attached)
        yield AnswerTable(rows, _with_inputs(columns, given), parsed, states, found[0], typed, lent)


Arms = list[tuple[str, str, str]]
Shaped = tuple[str, list[str], dict[str, Column], list[str]]
"""A query for short columns, those that order it, the table's columns, and the arms' prefixes."""


def _count(con: Connection, run: str, view: str) -> tuple[Arms, dict[str, int]]:
    counts = con.execute(
        f"SELECT model, effort, variant, state, count(*) FROM {view} WHERE run = ? "
        "GROUP BY ALL ORDER BY state DESC",
        [run],
    ).fetchall()
    states: Counter[str] = Counter()
    for *_, state, count in counts:
        states[state] += count
    return sorted({row[:3] for row in counts}), states


def _calls(con: Connection, run: str) -> dict[str, Shape]:
    """The column of tool calls, if the run has any. Their arguments differ, so it stays JSON."""
    query = "SELECT 1 FROM log_verdicts WHERE run = ? AND tool_calls IS NOT NULL LIMIT 1"
    return {"tool_calls": TEXT} if con.execute(query, [run]).fetchall() else {}


def _extras(con: Connection, details: bool) -> dict[str, Shape]:
    if not details:
        return {}
    asked = con.execute("SELECT 1 FROM log_attempts WHERE logprobs IS NOT NULL LIMIT 1").fetchone()
    return {**_DETAILS, **({"logprobs": _LOGPROBS} if asked else {})}


def _short(extras: Mapping[str, Shape]) -> list[str]:
    return [
        "state",
        "attempt",
        *(name for name in extras if name not in (*LONG_COLUMNS, "tool_calls")),
    ]


def _rows(source: str, extras: Mapping[str, Shape]) -> str:
    kept = ", ".join(["id, model, effort, variant, generation, reason, key", *_short(extras)])
    return f"SELECT {kept} FROM {source}"


def _extra_columns(extras: Mapping[str, Shape], prefix: str = "") -> dict[str, Column]:
    return {
        name: Column(f"json({prefix}{name})", shape, prefix + name, _typed(prefix + name, shape))
        if isinstance(shape, list)
        else Column(f"json({prefix}{name})", shape, prefix + name, prefix + name)
        if name == "tool_calls"
        else Column(prefix + name, shape)
        for name, shape in extras.items()
    }


def _long(
    source: str, arms: Arms, fields: Mapping[str, Shape], extras: Mapping[str, Shape]
) -> Shaped:
    names = ["id", "model", "effort", *["variant"] * _has_variants(arms)]
    leading = {name: Column(name) for name in names} | _GENERATION | {"state": Column("state")}
    trailing = {
        "text": Column(accepted_text("")),
        "problem": Column("reason"),
        **_extra_columns(extras),
    }
    trailing["key"] = Column("key")
    # Where names collide, the answer's own columns keep theirs, and then the schema's fields.
    reply = renamed_apart(_parts("reply", fields), "reply_", set(leading | trailing))
    return _rows(source, extras), [*names, "generation"], leading | reply | trailing, [""]


def _wide(
    source: str, arms: Arms, fields: Mapping[str, Shape], extras: Mapping[str, Shape]
) -> Shaped:
    query = f"FROM (SELECT DISTINCT id, generation FROM {source})"
    columns, prefixes = {}, []
    for number, arm in enumerate(arms):
        name, at = "/".join(arm if _has_variants(arms) else arm[:2]), f"arm{number}_"
        kept = ", ".join(f"{column} AS {at}{column}" for column in _short(extras))
        query += (
            f" LEFT JOIN (SELECT id, generation, {kept} FROM ({_rows(source, extras)}) WHERE "
            f"(model, effort, variant) = ({', '.join(map(literal, arm))})) USING (id, generation)"
        )
        prefixes.append(at)
        own = {"state": Column(f"{at}state"), **_extra_columns(extras, at)}
        parts = renamed_apart(_parts(f"{at}reply", fields), "reply_", set(own)) | own
        columns[name] = Column(accepted_text(at))
        columns |= {f"{name}:{part}": column for part, column in parts.items()}
    leading = {"id": Column("id")} | _GENERATION
    return query, [*leading], leading | renamed_apart(columns, "arm_", set(leading)), prefixes


def _with_inputs(columns: dict[str, Column], inputs: dict[str, Column]) -> dict[str, Column]:
    """The input's columns go after those that say which request a row is."""
    named = list(columns.items())
    place = list(columns).index("state" if "state" in columns else "generation") + 1
    added = renamed_apart(inputs, "input_", {name.lower() for name in columns})
    return dict([*named[:place], *added.items(), *named[place:]])


def _from_arrow(
    column: Column, name: str, kind: pa.DataType, lent: dict[str, str], is_attached: bool
) -> Column:
    """Point an input's column at its Arrow source, and spell for text files what JSON lost."""
    own, types = f"arrow_{len(lent)}", pa.types
    is_bytes = types.is_binary(kind) or types.is_large_binary(kind)
    if (is_bytes or types.is_fixed_size_binary(kind)) and not is_attached:
        lent[own], column = name, Column(f"to_base64({own})")
    elif types.is_float32(kind) or types.is_float64(kind):
        text = f"CASE WHEN isinf({own}) THEN {own}::VARCHAR ELSE {column.text()} END"
        lent[own], column = name, replace(column, as_text=text)
    return replace(column, source=name)


def _has_variants(arms: Arms) -> bool:
    return any(variant != "default" for *_, variant in arms)


def _typed(document: str, shape: Shape) -> str:
    return f"json_transform({document}, {literal(orjson.dumps(shape).decode())})"


def _parses(values: str, document: str, shapes: Mapping[str, Shape]) -> dict[str, str]:
    """All these keys from one parse, in each form. DuckDB skips the forms that go unused."""
    if not shapes:
        return {}
    paths = ", ".join(map(pointer, shapes))
    forms = {
        values: f"json_extract({document}, [{paths}])",
        f"{values}_text": f"json_extract_string({document}, [{paths}])",
    }
    if members := struct_members(shapes):
        forms[f"{values}_typed"] = _typed(document, members)
    # A Batch line may ask for plain text.
    return {name: f"try({sql})" for name, sql in forms.items()}


def _parts(values: str, shapes: Mapping[str, Shape]) -> dict[str, Column]:
    members, columns = struct_members(shapes), {}
    for number, (name, shape) in enumerate(shapes.items(), 1):
        json = f"{values}[{number}]"
        typed = f"{values}_typed[{literal(name)}]" if name in members else _typed(json, shape)
        columns[name] = Column(json, shape, f"{values}_text[{number}]", typed)
    return columns

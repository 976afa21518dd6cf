"""Read what a cascade's steps said from the store, as the numbers that its rule works on."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from effortlab_analysis.cascade.lots import Goal
from effortlab_analysis.cascade.rule import UNUSABLE, Integers, Replies
from effortlab_analysis.compare.reading.text import normalised
from effortlab_analysis.stats.means import Floats

_BATCH_ROWS = 20_000
LOGPROB = """list_sum([
    t.logprob FOR t IN from_json(logprobs, '[{"token": "VARCHAR", "logprob": "DOUBLE"}]')
    IF trim(t.token, ' "') <> '' AND contains(lower(said), lower(trim(t.token, ' "')))
])"""
"""SQL for the log-probability of the tokens in `logprobs` that spell the answer `said`."""


class Step(BaseModel):
    """One arm in one generation."""

    arm: str
    generation: int

    def __str__(self) -> str:
        return self.arm + (f" (generation {self.generation})" if self.generation > 1 else "")


class Setup(BaseModel):
    """What the run recorded of its `[cascade]`."""

    basis: str
    steps: list[Step]
    reference: int
    agreement: float
    fields: list[str]
    confidence: str | None
    levels: list[str]
    seed: int

    @property
    def reference_arm(self) -> str:
        return self.steps[self.reference].arm

    @property
    def goal(self) -> Goal:
        own = [at for at, step in enumerate(self.steps) if step.arm == self.reference_arm]
        others = [at for at in range(len(self.steps)) if at not in own]
        return Goal(self.agreement, self.reference, others, own[1] if own[1:] else None)


def load_setup(con: duckdb.DuckDBPyConnection, run: str) -> Setup:
    query = "SELECT facts::JSON -> 'cascade' FROM runs WHERE run = ?"
    return Setup.model_validate_json(con.execute(query, [run]).fetchall()[0][0])


def read_replies(
    con: duckdb.DuckDBPyConnection,
    run: str,
    setup: Setup,
    rows: str,
    steps: Sequence[int],
    *,
    priced: bool = False,
) -> Iterator[tuple[pa.Array, Replies]]:
    """The ids and replies of the `cascade_rows` that meet a condition, in order and in parts."""
    said = "reply"
    if setup.fields:
        # A missing field is no answer, where a null is one.
        values = [f"json_extract(try_cast(reply AS JSON), {_path(name)})" for name in setup.fields]
        said = "'[' || " + " || ',' || ".join(values) + " || ']'"
    stated = "NULL::VARCHAR"
    if setup.confidence:
        stated = f"try_cast(reply AS JSON) ->> {_path(setup.confidence)}"
    # In steps, so that no join holds the replies' whole texts.
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE asked AS
        SELECT id, place, position, key, state IN ('valid', 'repaired') AS is_usable, attempt
        FROM (FROM cascade_rows WHERE run = $run AND {rows}) CROSS JOIN (
            SELECT unnest($steps) AS step, generate_subscripts($steps, 1) AS position
        ) JOIN cascade_steps USING (run, step)
        LEFT JOIN states USING (run, id, model, effort, variant, generation)""",
        {"run": run, "steps": list(steps)},
    )
    con.execute(
        f"""CREATE OR REPLACE TEMP TABLE heard AS
        SELECT attempt, said, {LOGPROB} AS logprob, input_tokens::DOUBLE AS length,
            coalesce(list_position($levels::VARCHAR[], stated), try_cast(stated AS DOUBLE),
                     try_cast(stated AS BOOLEAN)::INTEGER)::DOUBLE AS confidence
        FROM (
            SELECT *, {said} AS said, {stated} AS stated FROM (
                SELECT *, coalesce(tool_calls, text, final_text) AS reply
                FROM final_texts LEFT JOIN (FROM reworded_answers WHERE run = $run) USING (attempt)
                WHERE hash(attempt) IN (SELECT hash(attempt) FROM asked WHERE is_usable)
            )
        )""",
        {"run": run, "levels": setup.levels},
    )
    query = f"""SELECT id, said, logprob, length, confidence, cost_usd,
            ('0x' || key[:8])::BIGINT / 2 ** 32 AS lottery
        FROM asked LEFT JOIN heard USING (attempt) LEFT JOIN (
            SELECT key, round(sum(cost_usd), 12) AS cost_usd FROM charges
            WHERE {priced} AND run = {_quoted(run)} AND key IN (SELECT key FROM asked) GROUP BY key
        ) USING (key) ORDER BY place, position"""
    waiting: pa.Table | None = None
    for batch in con.sql(query).to_arrow_reader(_BATCH_ROWS * len(steps)):
        arrived = pa.Table.from_batches([batch])
        waiting = arrived if waiting is None else pa.concat_tables([waiting, arrived])
        if whole := len(waiting) - len(waiting) % len(steps):
            yield _as_replies(waiting[:whole], len(steps))
            waiting = waiting[whole:]


def read_drawn(
    con: duckdb.DuckDBPyConnection,
    run: str,
    setup: Setup,
    lot: str,
    places: range,
    steps: Sequence[int],
) -> tuple[list[str], Replies]:
    """Read rows of a pilot or an audit, whose last step is the reference, with every price known.

    A reply without a price takes its step's mean. A step with none is taken to be no cheaper.
    """
    rows = f"lot = '{lot}' AND place >= {places.start} AND place < {places.stop}"
    ids, parts = zip(*read_replies(con, run, setup, rows, steps, priced=True), strict=True)
    replies = Replies.joined(parts)
    usd = np.ma.masked_invalid(replies.usd)
    means = usd.mean(axis=0)
    replies.usd[:] = np.where(usd.mask, means.filled(means.filled(0)[-1]), usd.data)
    return pa.concat_arrays(ids).to_pylist(), replies


def log_odds(logprob: Floats) -> Floats:
    """Clipped, since a provider rounds the log-probability of a sure token to 0."""
    chance = np.exp(logprob).clip(1e-4, 1 - 1e-7)
    return np.asarray(np.log(chance / (1 - chance)))


def _as_replies(table: pa.Table, steps: int) -> tuple[pa.Array, Replies]:
    def grid(column: str) -> Floats:
        return np.array(table[column].to_numpy(), float).reshape(-1, steps)

    confidence = grid("confidence")
    confidence[np.isinf(confidence)] = np.nan
    replies = Replies(
        _codes(table["said"].combine_chunks()).reshape(-1, steps),
        np.stack([log_odds(grid("logprob")), confidence], axis=-1),
        grid("cost_usd"),
        grid("length"),
        np.nan_to_num(grid("lottery")),
    )
    return table["id"].combine_chunks().take(np.arange(0, len(table), steps)), replies


def _codes(said: pa.Array) -> Integers:
    encoded = said.dictionary_encode()
    codes = np.array([*map(_code, encoded.dictionary.to_pylist()), UNUSABLE])
    return np.asarray(codes[encoded.indices.fill_null(-1).to_numpy()])


def _code(said: str) -> int:
    """A number for an answer, whatever its letter case, spacing or order of keys."""
    value: Any = said
    if said.lstrip().startswith("{"):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(said)
    text = normalised(value).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())


def _path(field: str) -> str:
    pointer = "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in field.split("."))
    return _quoted(pointer)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

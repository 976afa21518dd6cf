"""The queries by which a comparison reads the store's views."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import pandas as pd

from effortlab_analysis.compare.targets import Target


def read_rows(
    con: duckdb.DuckDBPyConnection,
    run: str,
    truths: Sequence[str | None],
    columns: Mapping[str, Any],
) -> pd.DataFrame:
    """Read the input rows. Truths stay JSON, so that a user's scorer gets a list as one."""
    by: Sequence[str] = columns.get("by", ())
    cells = [f"trim(cells[{n + 2}] ->> '$') AS by_{n}" for n in range(len(by))]
    cells += [
        f"CASE WHEN regexp_matches(cells[{at}] ->> '$', '[^\\s\\pZ]') "
        f"THEN cells[{at}]::VARCHAR END AS truth_{n}"
        for n, at in enumerate(range(len(by) + 2, len(by) + 2 + len(truths)))
    ]
    return con.execute(
        f"""SELECT id, nullif(trim(cells[1] ->> '$'), '') AS cluster, {", ".join(cells)}
        FROM (
            SELECT id, input_row, json_extract(input, $paths::VARCHAR[]) AS cells FROM input_rows
            WHERE run = $run
        ) ORDER BY input_row, id""",
        # No column has an empty name, so "/" finds nothing.
        {"run": run, "paths": [_pointer(n or "") for n in (columns.get("cluster"), *by, *truths)]},
    ).df()


def answers_query(
    run: str, arms: pd.DataFrame, settings: Mapping[str, Any], targets: Sequence[Target]
) -> tuple[str, dict[str, Any]]:
    """Write the query for each answer, what it took, and its `reply_N` for each target."""
    values: dict[str, Any] = {"run": run} | {key: list(arms[key]) for key in arms.columns}
    replies, join = [], ""
    for n, target in enumerate(targets):
        reply = "final_text"
        if target.field:
            reply = f"json_extract(try_cast(final_text AS JSON), $field_{n})::VARCHAR"
            values[f"field_{n}"] = _pointer(*target.field.split("."))
        elif target.scorer.name == "tool_call":
            reply = "CASE WHEN r.state IN ('valid', 'repaired') THEN coalesce(tool_calls, '[]') END"
        replies.append(f"{reply} AS reply_{n}")
    if judge := settings.get("judge"):
        values["scale"] = judge["scale"]
        replies += ["j.grade / $scale AS grade", "j.state NOT IN ('pending', 'skipped') AS judged"]
        join = """LEFT JOIN (
            SELECT id, generation, variant, state, labels ->> 'of' AS answer_key,
                (text::JSON ->> 'grade')::DOUBLE AS grade
            FROM answers WHERE run = $run AND starts_with(variant, 'judge:')
        ) AS j ON (j.id, j.generation, j.variant, j.answer_key)
            = (r.id, r.generation, 'judge:' || arms.name, r.key)"""
    query = f"""
        WITH arms AS (
            SELECT unnest($arm) AS name, unnest($model) AS model, unnest($effort) AS effort,
                unnest($variant) AS variant, unnest(range(len($arm)))::SMALLINT AS arm
        )
        SELECT r.id, arms.arm, r.generation::SMALLINT AS generation, hash(r.key) AS purchase,
            r.state NOT IN ('pending', 'skipped') AS settled, r.state = 'invalid' AS invalid,
            r.state IN ('rejected', 'missed') AS rejected, price_usd, cost_usd, by_batch,
            output_tokens::FLOAT AS output_tokens, reasoning_tokens::FLOAT AS reasoning_tokens,
            seconds::FLOAT AS seconds, {", ".join(replies)}
        FROM arm_answers AS r JOIN arms USING (model, effort, variant) {join}
        WHERE r.run = $run"""
    return query, values


def _pointer(*names: str) -> str:
    return "".join("/" + name.replace("~", "~0").replace("/", "~1") for name in names)

"""The rows that the grid shows, as a CSV file with whole texts."""

from pathlib import Path

from effortlab.viewer.filters import Filters
from effortlab.viewer.index import Index
from effortlab.viewer.worker import open_store
from effortlab_harness.store import file_literal, literal

_MEMORY_MB = 200
_NAMES = ("id", "model", "effort", "variant", "generation", "state", "reason")
_AMOUNTS = ("input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "seconds")


def write_answers(
    store: Path, run: str, index: Index, filters: Filters, found: Path | None, file: Path
) -> None:
    """Write the chosen arms' answers on each matching row, and leave scratch files beside them."""
    from effortlab.output.export.columns import renamed_apart
    from effortlab.output.export.files import write_file
    from effortlab.output.export.inputs import pointer
    from effortlab.output.export.parts import AnswerTable, Column
    from effortlab_harness.store import accepted_text, with_replies

    listed = file.with_name("chosen.parquet")
    with index.open() as con:
        con.execute(
            f"""COPY (
                SELECT matching.line, {", ".join(_NAMES + _AMOUNTS)}, score, key, attempt,
                    max(input_digest) OVER (PARTITION BY indexed) AS input_digest
                FROM cells JOIN ({filters.lines(con, index, found)}) AS matching
                    ON indexed = cells.line
                WHERE {filters.of_arms()}
            ) TO {literal(listed)} (ROW_GROUP_SIZE 30000)"""
        )
    chosen = f"FROM read_parquet({file_literal(listed)})"
    with open_store(store, memory_mb=_MEMORY_MB) as con:
        [(simulated,)] = con.execute("SELECT simulated FROM runs WHERE run = ?", [run]).fetchall()
        [(names,)] = con.execute(
            """SELECT coalesce(json_keys(arg_max_null(input_columns, recorded_at)), [])
            FROM log_revisions WHERE run = ?""",
            [run],
        ).fetchall()
        query = "SELECT 1 FROM verdicts WHERE run = ? AND tool_calls IS NOT NULL LIMIT 1"
        has_calls = con.execute(query, [run]).fetchone()
        rows = with_replies(
            con,
            run,
            chosen,
            ["line", "model", "effort", "variant"],
            file.parent,
            long_columns=["reasoning"],
            inputs=f"FROM stored_inputs WHERE hash(digest) IN (SELECT hash(input_digest) {chosen})",
        )
    leading = {"run": Column(literal(run))} | {name: Column(f"{name}::VARCHAR") for name in _NAMES}
    trailing = {
        **({"score": Column("score", "DOUBLE")} if index.is_scored else {}),
        "text": Column(accepted_text()),
        **({"tool_calls": Column("tool_calls")} if has_calls else {}),
        "invalid_text": Column("if(state = 'invalid', raw, NULL)"),
        "reasoning": Column("reasoning"),
        **{name: Column(name, "DOUBLE") for name in _AMOUNTS},
        "key": Column("key"),
        **({"simulated": Column("true", "BOOLEAN")} if simulated else {}),
    }
    names = [name for name in names if name != "id"]
    given = {name: Column(f"cells[{number}]") for number, name in enumerate(names, 1)}
    columns = leading | renamed_apart(given, "input_", [*leading, *trailing]) | trailing
    parsed = {"cells": f"json_extract_string(input, [{', '.join(map(pointer, names))}]::VARCHAR[])"}
    write_file(AnswerTable(rows, columns, parsed, {}, simulated), file, "csv")

"""The rows that the grid shows, as a CSV file with whole texts."""

from pathlib import Path

from effortlab.viewer.filters import Selection
from effortlab.viewer.index import Index
from effortlab_harness.store import connect, file_literal, literal

_MEMORY_MB = 200
_NAMES = ("id", "model", "effort", "variant", "generation", "state", "reason")
_AMOUNTS = ("input_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "seconds")


def write_answers(
    store: Path, run: str, simulated: bool, index: Index, selection: Selection, file: Path
) -> None:
    """Every arm's answer on each row. Other files are left in the folder of `file`."""
    from effortlab.output.export.files import write_file
    from effortlab.output.export.parts import AnswerTable, Column
    from effortlab_harness.store import accepted_text, with_replies

    listed = file.with_name("chosen.parquet")
    with index.open() as con:
        con.execute(
            f"""COPY (
                SELECT rank, line, {", ".join(_NAMES + _AMOUNTS)}, score, key, attempt, input_digest
                FROM cells JOIN ({selection.lines}) USING (line) JOIN lines USING (line)
                JOIN arms USING (arm)
            ) TO {literal(listed)} (ROW_GROUP_SIZE 30000)"""
        )
    chosen = f"read_parquet({file_literal(listed)})"
    inputs = f"FROM stored_inputs WHERE hash(digest) IN (SELECT hash(input_digest) FROM {chosen})"
    order = ["rank", "line", "model", "effort", "variant"]
    with connect(store, memory_mb=_MEMORY_MB) as con:
        rows = with_replies(
            con,
            run,
            f"FROM {chosen}",
            order,
            file.parent,
            long_columns=["reasoning"],
            inputs=inputs,
        )
    columns = {
        "run": Column(literal(run)),
        **{name: Column(f"{name}::VARCHAR") for name in _NAMES},
        **({"score": Column("score", "DOUBLE")} if index.is_scored else {}),
        "input": Column("input"),
        "text": Column(accepted_text()),
        "reasoning": Column("reasoning"),
        **{name: Column(name, "DOUBLE") for name in _AMOUNTS},
        "key": Column("key"),
        **({"simulated": Column("true", "BOOLEAN")} if simulated else {}),
    }
    write_file(AnswerTable(rows, columns, {}, {}, simulated), file, "csv")

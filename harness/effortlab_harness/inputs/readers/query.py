"""The rows of a DuckDB query, over files or over a store's views."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.readers.query_rules import SAMPLING, Select
from effortlab_harness.inputs.rows import Origin, Row, rows_of
from effortlab_harness.source import Source
from effortlab_harness.store import database, steps
from effortlab_harness.store.reader import connect

_ORIGIN = Origin(Source(Path("prompts.sql")), "row")


class Query:
    """The rows of `prompts.sql` for the step `run`, saved to a file so that they stand still."""

    def __init__(self, sql: str, folder: Path, store: Path | None, run: str | None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="effortlab-")
        self.file = Path(self._scratch.name) / "rows.parquet"
        with connect(store) if store else database.engine() as con:
            try:
                con.execute("SET python_enable_replacements = false")
                con.execute(f"SET file_search_path = {database.literal(folder.absolute())}")
                select = Select(con, sql)
                select.refuse_chance()
                runs = _runs_read(con, select, run) if select.reads_store else []
                self._save(con, select)
            except duckdb.Error as error:
                raise InputError(f"prompts.sql: {error}") from None
            self.marks = steps.marks_of(con, runs)
            """The state of each run that it read."""
            self.why_unfinished = steps.why_unfinished(con, runs)

    def _save(self, con: database.Connection, select: Select) -> None:
        totals = set()
        for table, direction in (("once", "DESC"), ("prompts_sql", "ASC")):
            select.save(table, direction)
            total = f"SELECT count(*), sum(hash(every_column)) FROM temp.{table} AS every_column"
            totals.add(con.execute(total).fetchone())
            con.execute("DROP TABLE IF EXISTS temp.once")
        if len(totals) > 1:
            raise InputError(
                "prompts.sql: it gave other rows when it was run again on its input in another "
                "order, so a resumed run would buy again. Give each LIMIT, window and `first` an "
                f"ORDER BY with no ties, and round a sum or mean of fractions. {SAMPLING}"
            )
        rows = con.table("prompts_sql")
        if not select.is_ordered:
            rows = rows.order("ALL")
        kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
        self.json_columns = [name for name, kind in kinds.items() if kind == "JSON"]
        # In Parquet, a sum of integers would become a float.
        columns = [
            duckdb.SQLExpression(f"#{at}{'::BIGINT' * (kind == 'HUGEINT')}").alias(name)
            for at, (name, kind) in enumerate(kinds.items(), 1)
        ]
        rows.select(*columns).to_parquet(str(self.file), row_group_size=2048)

    def rows(self) -> Iterator[Row]:
        from effortlab_harness.inputs.readers import arrow  # pyarrow is slow to import.

        for block in arrow.parquet_blocks(Source(self.file), 64):
            for row in rows_of(block):
                # `reply.summary` is JSON to DuckDB, and would keep its quotes in a prompt.
                parsed = {
                    name: orjson.loads(row.cells[name] or "null") for name in self.json_columns
                }
                yield Row(_ORIGIN, row.line, row.cells | parsed)


def _runs_read(con: database.Connection, select: Select, own: str | None) -> list[str]:
    """List the stored runs that a query reads, refusing its own and any that does not exist."""
    if own is not None and select.reads(own):
        raise InputError(
            "prompts.sql would read its own answers, and so find new rows each time it is run. "
            "Name the earlier step for each view that it reads, as in WHERE run = 'extract'."
        )
    stored = [run for (run,) in con.execute("SELECT run FROM runs ORDER BY run").fetchall()]
    read = [run for run in stored if run != own and select.reads(run)]
    missing = sorted(select.named_runs().difference(stored, [own]))
    if missing or not read:
        which = f'named "{missing[0]}"' if missing else "that it reads"
        raise InputError(
            f"prompts.sql: the store has no run {which}. If that is an earlier step, run that "
            "first, with the same --store and --rehearse."
        )
    return read

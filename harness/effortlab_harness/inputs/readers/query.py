"""The rows of a DuckDB query, over files or over a store's views."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.readers import arrow
from effortlab_harness.inputs.rows import Origin, Row, rows_of
from effortlab_harness.source import Source
from effortlab_harness.store import database
from effortlab_harness.store.reader import connect

_ORIGIN = Origin(Source(Path("prompts.sql")), "row")
_GATHERING = ("string_agg", "group_concat", "listagg", "list", "array_agg")


class Query:
    """Run once, into a scratch file: a job reads its rows many times, and needs them to stand."""

    def __init__(self, sql: str, folder: Path, store: Path | None) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="effortlab-")
        self._file = Path(self._scratch.name) / "rows.parquet"
        with connect(store) if store else database.engine() as con:
            try:
                self._save(con, sql, folder)
            except duckdb.Error as error:
                raise InputError(f"prompts.sql: {error}") from None
            unfinished = "SELECT run, count(*) FROM states WHERE state = 'pending' GROUP BY 1"
            runs = con.execute(unfinished).fetchall() if store else []
        self.unfinished = {run: count for run, count in runs if database.literal(run) in sql}
        """Pending requests of each run that the query names."""

    def _save(self, con: database.Connection, sql: str, folder: Path) -> None:
        con.execute("SET python_enable_replacements = false")
        con.execute(f"SET file_search_path = {database.literal(folder.absolute())}")
        if [each.type for each in con.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise InputError("prompts.sql must be one SELECT statement.")
        [(tree,)] = con.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
        query = orjson.loads(tree)["statements"][0]["node"]
        if name := next(_unordered(query), None):
            raise InputError(
                f"prompts.sql: {name} may gather its values in another order each time, and the "
                f"prompt would be bought again. Give it one, as in {name}(text ORDER BY id)."
            )
        con.execute(f"CREATE TEMP TABLE prompts_sql AS {sql}")
        rows = con.table("prompts_sql")
        if not any(modifier["type"] == "ORDER_MODIFIER" for modifier in query["modifiers"]):
            rows = rows.order("ALL")
        kinds = dict(zip(rows.columns, map(str, rows.types), strict=True))
        self._json = [name for name, kind in kinds.items() if kind == "JSON"]
        # In Parquet, a sum of integers would become a float.
        columns = [
            duckdb.SQLExpression(f"#{at}{'::BIGINT' * (kind == 'HUGEINT')}").alias(name)
            for at, (name, kind) in enumerate(kinds.items(), 1)
        ]
        rows.select(*columns).to_parquet(str(self._file), row_group_size=2048)

    def rows(self) -> Iterator[Row]:
        for block in arrow.parquet_blocks(Source(self._file), 64):
            for row in rows_of(block):
                # `reply.summary` is JSON to DuckDB, and would keep its quotes in a prompt.
                parsed = {name: orjson.loads(row.cells[name] or "null") for name in self._json}
                yield Row(_ORIGIN, row.line, row.cells | parsed)


def _unordered(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        is_gathering = node.get("class") == "FUNCTION" and node["function_name"] in _GATHERING
        if is_gathering and not node["order_bys"]["orders"]:
            yield node["function_name"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _unordered(child)

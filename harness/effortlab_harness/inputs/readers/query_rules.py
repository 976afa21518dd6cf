"""Finding which runs a query reads, and refusing one that could give other rows next time.

Other rows are other prompts, which a resumed run would buy again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.store import schema
from effortlab_harness.store.database import Connection, literal

_GATHERING = ("string_agg", "group_concat", "listagg", "list", "array_agg")
_CLOCKS = ("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp")
_IDENTIFYING = ("run", "id", "model", "effort", "variant", "generation", "key", "attempt")
_LOOKED_UP = ("attempts", "prompts", "files")
"""Views that are shared between runs, and are joined to a run's rows by a key."""
_PROBE = "effortlab_probe"
SAMPLING = "To pick some rows, use ORDER BY md5(id) LIMIT 20."


class Select:
    """One SELECT statement, parsed, and the store's views that it names."""

    def __init__(self, con: Connection, sql: str) -> None:
        if [each.type for each in con.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
            raise InputError("prompts.sql must be one SELECT statement.")
        [(tree,)] = con.execute("SELECT json_serialize_sql(?::VARCHAR)", [sql]).fetchall()
        query = orjson.loads(tree)["statements"][0]["node"]
        self._con, self._sql, self._nodes = con, sql, list(_nodes(query))
        self.is_ordered = any(each["type"] == "ORDER_MODIFIER" for each in query["modifiers"])
        [(self._catalog,)] = con.execute("SELECT current_database()").fetchall()
        known = {*schema.view_names(), *(f"log_{name}" for name in schema.tables())}
        tables = [node for node in self._nodes if node.get("type") == "BASE_TABLE"]
        self._views: dict[str, dict[str, str]] = {}
        for table in tables:
            if (name := table["table_name"].lower()) in known:
                if table["schema_name"]:
                    raise InputError(f"prompts.sql: write {name}, with no prefix before it.")
                view = con.sql(f"FROM {name}")
                self._views[name] = dict(zip(view.columns, map(str, view.types), strict=True))

    @property
    def reads_store(self) -> bool:
        return bool(self._views)

    def refuse_chance(self) -> None:
        """Refuse a sample with no seed, a random number, the clock, and an unordered list."""
        query = """SELECT function_name FROM duckdb_functions() WHERE function_type = 'scalar'
            GROUP BY ALL HAVING bool_and(stability <> 'CONSISTENT')"""
        varying = {name for (name,) in self._con.execute(query).fetchall()} - {"error"}
        for node in self._nodes:
            name = (node.get("function_name") or ".".join(node.get("column_names", ()))).lower()
            is_call = node.get("class") == "FUNCTION"
            if is_call and name in _GATHERING and not node["order_bys"]["orders"]:
                raise InputError(
                    f"prompts.sql: {name} may gather its values in another order each time, and "
                    "the prompt would be bought again. Give it one, as in "
                    f"{name}(text ORDER BY id)."
                )
            if (is_call and name in varying) or name in _CLOCKS:
                raise InputError(
                    f"prompts.sql: {name} has another value each time, so a resumed run would buy "
                    f"other rows. Write the value itself. {SAMPLING}"
                )
            if node.get("sample") and node["sample"]["seed"] < 0:
                raise InputError(
                    f"prompts.sql: a sample has other rows each time, and they would be bought "
                    f"again. {SAMPLING}"
                )

    def named_runs(self) -> set[str]:
        """Find the names in `run = '...'` and `run IN (...)`."""
        names = set()
        for node in self._nodes if self._views else ():
            if node.get("type") in ("COMPARE_EQUAL", "COMPARE_IN"):
                sides = node.get("children") or [node["left"], node["right"]]
                if any(side.get("column_names", [""])[-1].lower() == "run" for side in sides):
                    # DuckDB 2 keeps a constant under `literal`, and DuckDB 1 under `value`.
                    given = [side.get("literal") or side.get("value") or {} for side in sides]
                    names |= {each.get("text") or each.get("value") for each in given}
        return {name for name in names if isinstance(name, str)}

    def reads(self, run: str) -> bool:
        """Whether rows of this run could reach the result, however few it has today.

        Each view is given a branch of rows from that run alone. DuckDB's planner drops the branch
        where the query's filters rule it out, wherever they stand and however they are written.
        """
        probed = [name for name in self._views if name not in _LOOKED_UP] or list(self._views)
        self._con.execute(
            f"CREATE TEMP TABLE IF NOT EXISTS {_PROBE} AS FROM (VALUES ('a'), (NULL))"
        )
        views = {}
        for name in probed:
            # `reverse` hides the values from the planner, which could otherwise rule them out too.
            unknown = {c: f"reverse(col0)::{kind}" for c, kind in self._views[name].items()}
            known = unknown | ({"run": literal(run)} if "run" in unknown else {})
            views[name] = (
                f"{_select(known)} FROM {_PROBE} UNION ALL "
                f"{_select(unknown)} FROM (SELECT range::VARCHAR AS col0 FROM range(2))"
            )
        with self._standing_in(views):
            [(_, plan)] = self._con.execute(f"EXPLAIN (FORMAT json) {self._sql}").fetchall()
        return _PROBE in plan

    def save(self, table: str, direction: str) -> None:
        """Run the query into a temporary table, with the views' rows in one of two orders."""
        views = {}
        for name, columns in self._views.items():
            order = ", ".join(f'"{c}"' for c in columns if c in _IDENTIFYING) or "#1"
            views[name] = f"FROM {self._catalog}.main.{name} ORDER BY hash({order}) {direction}"
        with self._standing_in(views):
            self._con.execute(f"CREATE TEMP TABLE {table} AS {self._sql}")

    @contextmanager
    def _standing_in(self, views: dict[str, str]) -> Iterator[None]:
        """Have the query find these definitions first, under the names of the store's views."""
        for name, query in views.items():
            self._con.execute(f"CREATE TEMP VIEW {name} AS {query}")
        yield
        for name in views:
            self._con.execute(f"DROP VIEW temp.{name}")


def _select(columns: dict[str, str]) -> str:
    return "SELECT " + ", ".join(f'{value} AS "{name}"' for name, value in columns.items())


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for child in tree if isinstance(tree, list) else ():
        yield from _nodes(child)

"""Making a run's spooled answers into the columns of a table, a few rows at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from effortlab.output.export.columns import TEXT, Shape
from effortlab_analysis import in_threads
from effortlab_harness.inputs import TypedColumns
from effortlab_harness.store import Connection, JoinedRows, borrowed

T = TypeVar("T")

SOURCE = b"input_column"
"""In a typed column's metadata: its name in the input."""
_THREADS = 2


@dataclass(frozen=True, slots=True)
class Column:
    """A column of the table, as SQL over the spooled rows."""

    sql: str
    shape: Shape = TEXT
    as_text: str | None = None
    """Where `sql` gives JSON: the same without the quotes round a string."""
    as_shape: str | None = None
    """And the same as its type: null where it does not fit, so that no reply stops an export."""
    source: str | None = None
    """The input's Arrow column that Parquet and frames get in its place."""

    def text(self) -> str:
        return self.as_text or self.sql

    def typed(self) -> str:
        return self.as_shape or self.sql


@dataclass(frozen=True, slots=True)
class AnswerTable:
    """A run's answers, waiting on disk to be made into columns a few rows at a time."""

    rows: JoinedRows
    columns: dict[str, Column]
    parsed: dict[str, str]
    """SQL by name for the values that several columns take from one parse."""
    states: dict[str, int]
    simulated: bool
    typed_inputs: TypedColumns | None = None
    lent: Mapping[str, str] = field(default_factory=dict)
    """The input's Arrow columns that the SQL reads, by its names for them."""

    def parts(
        self, cell: Callable[[Column], str], read: Callable[[Connection, str], T]
    ) -> Iterator[T]:
        """Read the table in order, in one or more parts. `cell` gives each column's SQL."""
        return (part for part, _ in self._parts(cell, read, with_inputs=bool(self.lent)))

    def arrow_parts(self, cell: Callable[[Column], str], select: str = "*") -> Iterator[pa.Table]:
        """Read the table as Arrow tables. `select` picks from the columns that `cell` gives."""
        return self.parts(
            cell, lambda con, query: con.sql(f"SELECT {select} FROM ({query})").to_arrow_table()
        )

    def typed_parts(self) -> Iterator[pa.Table]:
        """Read the table as Arrow tables in which every column has its own type."""
        sources = {name: c.source for name, c in self.columns.items() if c.source is not None}

        def cell(column: Column) -> str:
            return column.typed() if column.source is None else "NULL"

        def read(con: Connection, query: str) -> pa.Table:
            return con.sql(query).to_arrow_table()

        # Plain strings and lists, which is what readers expect of a file.
        for part, inputs in self._parts(cell, read, with_inputs=bool(sources), large=False):
            for name, source in sources.items():
                named = pa.field(name, inputs[source].type, metadata={SOURCE: source})
                part = part.set_column(part.schema.get_field_index(name), named, inputs[source])
            yield part

    def _parts(
        self,
        cell: Callable[[Column], str],
        read: Callable[[Connection, str], T],
        *,
        with_inputs: bool,
        large: bool = True,
    ) -> Iterator[tuple[T, pa.Table]]:
        named = (f"{cell(column)} AS {_quoted(name)}" for name, column in self.columns.items())
        parsed = "".join(f", {sql} AS {name}" for name, sql in self.parsed.items())
        query = f"SELECT {', '.join(named)} FROM (SELECT *{parsed} FROM part)"

        def part(piece: tuple[slice, pa.Table]) -> tuple[T, pa.Table]:
            rows, inputs = piece
            batch = self.rows.batch(rows)
            for name, source in self.lent.items():
                batch = batch.append_column(name, inputs[source])
            with shared.cursor() as con:
                con.register("part", batch.__arrow_c_stream__())
                return read(con, query), inputs

        pieces = self._with_inputs() if with_inputs else ((s, None) for s in self.rows.slices())
        # DuckDB's own threads would keep the order by holding rows without bound.
        with borrowed() as shared:
            shared.execute("SET GLOBAL TimeZone = 'UTC'")
            shared.execute(f"SET GLOBAL arrow_large_buffer_size = {large}")
            yield from in_threads(part, pieces, _THREADS)

    def _with_inputs(self) -> Iterator[tuple[slice, pa.Table]]:
        """Cut the rows into pieces, each with the input's Arrow row for every answer."""
        assert self.typed_inputs
        numbers, start = self.rows.column("input_row").to_numpy(), 0
        for inputs in self.typed_inputs.at(numbers[rows] for rows in self.rows.slices()):
            yield slice(start, start + len(inputs)), inputs
            start += len(inputs)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'

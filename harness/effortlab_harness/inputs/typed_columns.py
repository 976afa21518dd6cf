"""Reading input columns back as Arrow gave them, to put them beside their answers.

The store's copy of a row is JSON, which has no decimals, zones, bytes or widths. So where the rows
came as Parquet or from memory, their columns are taken from there.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.inputs.readers import arrow
from effortlab_harness.inputs.rows import Block
from effortlab_harness.inputs.tables import PARQUET, read_blocks
from effortlab_harness.source import sources_in

_ROWS_AT_ONCE = 256
_CHUNK_BYTES = 8 * 2**20


class TypedColumns:
    """The columns that have one Arrow type in all of a job's tables. Other formats have none."""

    def __init__(self, tables: Sequence[Input], without: Collection[str] = ()) -> None:
        self._tables = tables if all(map(_is_arrow, tables)) else ()
        seen: dict[str, list[pa.DataType]] = {}
        for table in self._tables:
            # The members of an archive may differ, so each is looked at.
            for block in _first_blocks(table):
                for name, column in zip(block.names, block.columns, strict=True):
                    seen.setdefault(name, []).append(column.type)
        self.types: dict[str, pa.DataType] = {}
        for name, types in seen.items():
            first, *others = [kind for kind in types if not pa.types.is_null(kind)] or types
            if name not in without and all(kind == first for kind in others):
                self.types[name] = first

    def at(self, places: Iterable[NDArray[np.int64]]) -> Iterator[pa.Table]:
        """Yield the rows at these ascending numbers, in one or more small tables for each array."""
        chunks = self._chunks()
        held, start = next(chunks), 0
        for numbers in places:
            if not len(numbers):
                yield held.slice(0, 0)
            while len(numbers):
                while numbers[0] >= start + len(held):
                    held, start = next(chunks), start + len(held)
                count = int(np.searchsorted(numbers, start + len(held)))
                yield take_rows(held, numbers[:count] - start)
                numbers = numbers[count:]

    def _chunks(self) -> Iterator[pa.Table]:
        batches, size = [], 0
        for table in self._tables:
            for block in read_blocks(table, size=_ROWS_AT_ONCE):
                own = dict(zip(block.names, block.columns, strict=True))
                columns = [
                    own[name]
                    if name in own and own[name].type == kind
                    else pa.nulls(len(block.lines), kind)
                    for name, kind in self.types.items()
                ]
                batches.append(pa.record_batch(columns, names=list(self.types)))
                if not isinstance(table, InMemory):  # Whose blocks take no memory of their own.
                    size += batches[-1].get_total_buffer_size()
                if size > _CHUNK_BYTES:
                    yield pa.Table.from_batches(batches)
                    batches, size = [], 0
        if batches:
            yield pa.Table.from_batches(batches)


def _is_arrow(table: Input) -> bool:
    return isinstance(table, InMemory) or all(
        source.name.suffix.lower() in PARQUET for source in sources_in(table)
    )


def _first_blocks(table: Input) -> Iterator[Block]:
    if isinstance(table, InMemory):
        yield from islice(arrow.table_blocks(table, 1), 1)
    else:
        for source in sources_in(table):
            yield from islice(arrow.parquet_blocks(source, 1), 1)


def take_rows(table: pa.Table, numbers: ArrayLike) -> pa.Table:
    """Pick rows by number, one by one in a column of a type that Arrow cannot take from."""
    # Cut to their span first, since Arrow joins all of a column's chunks before it takes any row.
    places = np.asarray(numbers, np.int64)
    first, last = places.min(initial=len(table)), places.max(initial=0)
    table, places = table.slice(first, max(last - first + 1, 0)), places - first
    columns = []
    for column in table.columns:
        try:
            columns.append(column.take(places))
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # As for views and run lengths.
            rows = [chunk for at in places for chunk in column.slice(at, 1).chunks if len(chunk)]
            columns.append(pa.concat_arrays(rows) if rows else column)
    return pa.Table.from_arrays(columns, schema=table.schema)

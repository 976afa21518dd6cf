"""Joining long texts to rows with flat memory, which DuckDB's own join and sort do not keep to.

The rows wait in files. Only the columns that match them are held.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from effortlab_harness.store.database import Connection, transaction

Numbers = NDArray[np.int64]

_BATCH_ROWS = 2048
_BATCH_BYTES = 3 * 2**20


class Spool:
    """A query's rows in a file. Its last row, number -1, is all nulls."""

    def __init__(self, con: Connection, query: str, path: Path) -> None:
        self._path = str(path)
        con.execute("SET arrow_large_buffer_size = true")
        # As written, long texts stream past the small side of each join.
        con.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        sizes, self._offsets = zip(*transaction(con, lambda: self._write(con, query)), strict=True)
        con.execute("RESET disabled_optimizers")
        self._starts = np.cumsum([0, *sizes])
        self.count = int(self._starts[-1]) - 1
        self.bytes = path.stat().st_size

    def _write(self, con: Connection, query: str) -> list[tuple[int, int]]:
        """The rows of each batch, and where in the file it starts."""
        batches = con.sql(query).to_arrow_reader(_BATCH_ROWS)
        self.schema = batches.schema
        nulls = pa.record_batch([pa.nulls(1, k) for k in self.schema.types], schema=self.schema)

        def write(batch: pa.RecordBatch) -> tuple[int, int]:
            offset = file.tell()
            stream.write_batch(batch)
            return len(batch), offset

        with (
            pa.OSFile(self._path, "w") as file,
            pa.ipc.new_stream(file, self.schema) as stream,
            ThreadPoolExecutor(1) as writer,
        ):
            # The schema goes out with the first batch. Each is written while the next is read.
            writes = [writer.submit(write, nulls[:0])]
            try:
                for batch in itertools.chain(batches, [nulls]):
                    writes[-1].result()
                    writes.append(writer.submit(write, batch))
                return [done.result() for done in writes[1:]]
            except OSError as error:  # Arrow passes on DuckDB's message, but not its type.
                if "Out of Memory" in str(error):
                    raise duckdb.OutOfMemoryException(str(error)) from None
                raise

    def column(self, name: str) -> pa.ChunkedArray:
        sizes = enumerate(np.diff(self._starts))
        parts = [self._read(batch, np.arange(size), [name]) for batch, size in sizes]
        return pa.Table.from_batches(parts)[name].slice(0, self.count)

    def take(self, numbers: Numbers) -> pa.RecordBatch:
        distinct, places = np.unique(numbers % (self.count + 1), return_inverse=True)
        homes = np.searchsorted(self._starts, distinct, side="right") - 1
        parts = [
            self._read(home, distinct[homes == home] - self._starts[home], self.schema.names)
            for home in (np.unique(homes) if len(homes) else [0])
        ]
        return pa.concat_batches(parts).take(_array(places))

    def _read(self, batch: int, rows: Numbers, names: Sequence[str]) -> pa.RecordBatch:
        # Copied out and unmapped at once, so that the pages which were read are let go.
        with pa.memory_map(self._path) as mapped:
            mapped.seek(self._offsets[batch])
            stored = pa.ipc.read_record_batch(pa.ipc.read_message(mapped), self.schema)
            return stored.select(names).take(_array(rows))


def _array(numbers: Numbers) -> pa.Array:
    """`pa.array` would import pandas."""
    buffer = pa.py_buffer(np.ascontiguousarray(numbers, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, buffer])


class JoinedRows:
    """One spool's rows in their order, with columns from others."""

    def __init__(self, rows: Spool) -> None:
        self._rows = rows
        self._sources = [(rows, np.arange(rows.count), "")]

    def __len__(self) -> int:
        return self._rows.count

    def column(self, name: str) -> pa.ChunkedArray:
        """Read one short column of the ordered rows whole."""
        return self._rows.column(name)

    def join(self, other: Spool, column: str, prefix: str) -> None:
        """Add the columns of the row of `other` whose first one equals `column`, or nulls."""
        names = other.column(other.schema.names[0])
        found = pc.index_in(self._rows.column(column), names).combine_chunks()
        found = pc.coalesce(found, _array(np.array([-1]))[0])
        self._sources.append((other, np.from_dlpack(found).astype(np.int64), prefix))
        del names, found
        pa.default_memory_pool().release_unused()

    def slices(self) -> list[slice]:
        """The rows in pieces of a few megabytes. An empty table has one."""
        row_bytes = sum(
            spool.bytes / (spool.count + 1) for spool, *_ in self._sources if spool.count
        )
        step = max(1, int(_BATCH_BYTES / max(row_bytes, 1)))
        return [slice(start, start + step) for start in range(0, len(self) or 1, step)]

    def batch(self, rows: slice) -> pa.Table:
        parts = [(spool.take(numbers[rows]), prefix) for spool, numbers, prefix in self._sources]
        names = [prefix + name for part, prefix in parts for name in part.schema.names]
        return pa.Table.from_arrays([c for part, _ in parts for c in part.columns], names)

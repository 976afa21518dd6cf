"""Putting long rows in order with flat memory, which DuckDB's own sort does not keep to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from effortlab_harness.store.database import Connection, transaction

_BATCH_ROWS = 2048
_BATCH_BYTES = 8 * 2**20


@dataclass(frozen=True)
class OrderedRows:
    """Rows wait in a file as they came. Only the columns that order them are sorted."""

    path: Path
    schema: pa.Schema
    starts: np.ndarray
    """The number of each batch's first row, and then the number of rows."""
    order: np.ndarray

    def __len__(self) -> int:
        return len(self.order)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        reader = pa.RecordBatchReader.from_batches(self.schema, self._batches())
        return reader.__arrow_c_stream__(requested_schema)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        step = max(1, _BATCH_BYTES * len(self) // self.path.stat().st_size)
        for start in range(0, len(self), step):
            wanted = self.order[start : start + step]
            ascending = np.sort(wanted)
            homes = np.searchsorted(self.starts, ascending, side="right") - 1
            # Mapped afresh each time, so that the pages which were read are let go.
            with pa.memory_map(str(self.path)) as mapped:
                file = pa.ipc.open_file(mapped)
                parts = [
                    file.get_batch(home).take(ascending[homes == home] - self.starts[home])
                    for home in np.unique(homes)
                ]
            yield pa.concat_batches(parts).take(np.searchsorted(ascending, wanted))


def ordered_rows(con: Connection, query: str, by: Sequence[str], path: Path) -> OrderedRows:
    def spool() -> tuple[pa.Schema, list[int]]:
        batches, starts = con.sql(query).to_arrow_reader(_BATCH_ROWS), [0]
        with pa.ipc.new_file(str(path), batches.schema) as file:
            try:
                for batch in batches:
                    file.write_batch(batch)
                    starts.append(starts[-1] + len(batch))
            except OSError as error:  # Arrow passes on DuckDB's message, but not its type.
                if "Out of Memory" in str(error):
                    raise duckdb.OutOfMemoryException(str(error)) from None
                raise
        return batches.schema, starts

    con.execute("SET arrow_large_buffer_size = true")
    # As written, the long texts stream past the small side of each join.
    con.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    schema, starts = transaction(con, spool)
    keys = pa.ipc.IpcReadOptions(included_fields=[schema.get_field_index(name) for name in by])
    with pa.OSFile(str(path)) as file:
        narrow = pa.ipc.open_file(file, options=keys).read_all()
    order = pc.sort_indices(narrow, [(name, "ascending") for name in by])
    return OrderedRows(path, schema, np.array(starts), np.from_dlpack(order).astype(np.int64))

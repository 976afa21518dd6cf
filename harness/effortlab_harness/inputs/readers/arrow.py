"""Read Arrow data in blocks: a table in memory, or a Parquet file."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory
from effortlab_harness.inputs.rows import Block, Origin
from effortlab_harness.source import Source

if TYPE_CHECKING:
    import pyarrow as pa


def table_blocks(table: InMemory, size: int) -> Iterator[Block]:
    assert not isinstance(table.content, str)
    return _blocks(Origin(table, "row"), table.content.to_reader(size))


def parquet_blocks(source: Source, size: int) -> Iterator[Block]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with source.binary() as stream:
        try:
            seekable = stream if source.name == source.path else io.BytesIO(stream.read())
            file = pq.ParquetFile(seekable, buffer_size=1 << 20, pre_buffer=False)
            if file.num_row_groups:
                yield from _blocks(
                    Origin(source, "row"), file.iter_batches(size, use_threads=False)
                )
        except pa.ArrowException as error:
            raise InputError(
                f"{source}: not a whole Parquet file ({error}). Save it again."
            ) from None


def _blocks(origin: Origin, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    done = 0
    for batch in batches:
        if lines := range(done + 1, done + 1 + batch.num_rows):
            yield Block(origin, [name.strip() for name in batch.schema.names], batch.columns, lines)
            done += batch.num_rows

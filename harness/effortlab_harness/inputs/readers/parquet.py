"""Parquet, a batch at a time."""

import io
from collections.abc import Iterator

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Block, Origin
from effortlab_harness.source import Source


def blocks(source: Source, size: int) -> Iterator[Block]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    origin, done = Origin(source, "row"), 0
    with source.binary() as stream:
        try:
            seekable = stream if source.name == source.path else io.BytesIO(stream.read())
            file = pq.ParquetFile(seekable, buffer_size=1 << 20, pre_buffer=False)
            for batch in file.iter_batches(size, use_threads=False) if file.num_row_groups else ():
                lines = range(done + 1, done + 1 + batch.num_rows)
                yield Block(
                    origin, [name.strip() for name in batch.schema.names], batch.columns, lines
                )
                done += batch.num_rows
        except pa.ArrowException as error:
            raise InputError(
                f"{source}: not a whole Parquet file ({error}). Save it again."
            ) from None

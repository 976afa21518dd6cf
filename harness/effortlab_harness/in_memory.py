"""A table or a text that was given in Python, where a manifest would name a file."""

from __future__ import annotations

import hashlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_AT_ONCE = 1024


class InMemory:
    """Holds a table or a text for the readers that also take a path.

    Messages call it by its `label`. A run's protocol records it by its `name`, as it does a file.
    """

    def __init__(self, label: str, content: pa.Table | str, name: str | None = None) -> None:
        self.label, self.content, self.name = label, content, name or label

    def __str__(self) -> str:
        return self.label

    @cached_property
    def sha256(self) -> str:
        """Hash a text as UTF-8 and a table as Parquet. Stored runs are named after this hash."""
        if isinstance(self.content, str):
            return hashlib.sha256(self.content.encode()).hexdigest()
        import pyarrow as pa
        import pyarrow.parquet as pq

        sink = pa.BufferOutputStream()
        try:
            with pq.ParquetWriter(sink, self.content.schema) as writer:
                for batch in self.content.to_batches():
                    writer.write_batch(batch, _ROWS_AT_ONCE)
        except (pa.ArrowException, OSError):  # Parquet lacks some types, such as unions.
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, self.content.schema) as stream:
                stream.write_table(self.content)
        return hashlib.sha256(sink.getvalue()).hexdigest()


Input = Path | InMemory
"""What a reader takes: a file, or its content in memory."""

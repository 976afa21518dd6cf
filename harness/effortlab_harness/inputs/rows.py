"""What the readers yield: rows, one at a time or in blocks, and where they came from."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.source import Source


@dataclass(frozen=True, slots=True)
class Origin:
    """Says where a table came from, for messages."""

    source: Source | InMemory
    unit: str
    separator: str | None = None
    sheet: str | None = None
    """Set only when a workbook gave several tables."""

    @property
    def label(self) -> str:
        return f"{self.source} [{self.sheet}]" if self.sheet else str(self.source)

    @property
    def name(self) -> PurePath:
        return PurePath(self.source.name)

    @property
    def file(self) -> Input:
        """What the reader was given."""
        return self.source if isinstance(self.source, InMemory) else self.source.path

    def place(self, line: int) -> str:
        return f"{self.label}, {self.unit} {line}"


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rows of one table. Columns are Arrow arrays or lists of Python values."""

    origin: Origin
    names: Sequence[str]
    columns: Sequence[Any]
    lines: Sequence[int]
    left_out: Sequence[str] = ()
    """A sentence for each row or sheet near these that is not data, though it holds something."""


@dataclass(slots=True)
class Row:
    """One row of a table, with its place."""

    origin: Origin
    line: int
    content: Any

    @property
    def cells(self) -> dict[str, Any]:
        """By column name. A reader may leave the work until now, so that skipping is cheap."""
        return self.content  # type: ignore[no-any-return]

    @property
    def place(self) -> str:
        return self.origin.place(self.line)


def rows_of(block: Block, left_out: Callable[[str], None] = lambda why: None) -> Iterator[Row]:
    """Turn a block of columns into rows. `left_out` is told of what was no row."""
    for why in block.left_out:
        left_out(why)
    for name, count in Counter(block.names).items():
        if name and count > 1:
            raise InputError(f'{block.origin.label}: two columns are called "{name}". Rename one.')
    columns = {
        name: _values(column) if hasattr(column, "to_pylist") else column
        for name, column in zip(block.names, block.columns, strict=True)
        if name
    }
    for line, *cells in zip(block.lines, *columns.values(), strict=True):
        if block.origin.separator:
            # Saving a CSV file on Windows must not change its prompts, and so buy them again.
            cells = [cell.replace("\r\n", "\n") for cell in cells]
        yield Row(block.origin, line, dict(zip(columns, cells, strict=True)))


def _values(column: Any) -> list[Any]:
    """Turn an Arrow array into Python values. One that has none, as the year 10000, is text."""
    import pyarrow as pa

    try:
        values: list[Any] = column.to_pylist()
    except (pa.ArrowException, ValueError, OverflowError):
        if len(column) == 1:
            return [" ".join(column.to_string(skip_new_lines=True).split()).strip("[]")]
        values = [_values(column.slice(at, 1))[0] for at in range(len(column))]
    return values

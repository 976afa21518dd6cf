"""CSV and its kin, whatever the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.readers.grid import (
    HEAD_ROWS,
    IsHeader,
    Numbered,
    filled,
    marked,
    under_header,
)
from effortlab_harness.inputs.rows import Block, Origin
from effortlab_harness.source import Source

MAX_CELL_CHARACTERS = 1 << 26
_SEPARATORS = ",\t;|"


def blocks(source: Source, is_header: IsHeader | None, size: int) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with source.text() as text:
        head = text.readlines(1 << 16)
        head += islice(text, max(0, HEAD_ROWS - len(head)))
        if head and "\0" in head[0]:
            raise InputError(f"{source}: this is not a table. Use CSV, Parquet, Excel or JSON.")
        separator = max(_SEPARATORS, key=lambda mark: _fit(head, mark, is_header))
        origin = Origin(source, "line", separator)
        rows = _split(origin, chain(head, text), separator, _is_spaced(head, separator))
        yield from under_header(origin, rows, is_header, size)


def _is_spaced(head: list[str], separator: str) -> bool:
    """Typed as `id, name`: a header spaced like that shows that the space is no part of a cell."""
    first = next((line for line in head if separator in line), "").strip()
    return 0 < first.count(separator) == first.count(f"{separator} ")


def _fit(head: list[str], separator: str, is_header: IsHeader | None) -> tuple[bool, int, int]:
    """The right separator shows the wanted header and gives most rows one width."""
    rows = list(islice(filter(filled, csv.reader(head, delimiter=separator)), HEAD_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    at = marked(list(enumerate(rows)), is_header)
    if at is not None and len(rows[at]) == 1:
        # A lone column: the best separator is one that its text never uses.
        return True, -widths.total(), 0
    return at is not None, count, width


def _split(
    origin: Origin, lines: Iterable[str], separator: str, spaced: bool
) -> Iterator[Numbered]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    line = 1
    try:
        for row in reader:
            is_fence = len(row) == 1 and re.fullmatch(r"```\w*", row[0])
            if ((row and row[0].strip()) or filled(row)) and not is_fence:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{origin.place(line)}: a quoted cell is not closed properly, or is too long "
            f"({error}). "
            'Put the whole cell in quotes and write each quote inside it as "".'
        ) from None

"""CSV and its kin, whatever the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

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
_BLOCK_ROWS = 256
"""Few enough to stay in the processor's cache, which halves the time of a large file."""
_SEPARATORS = ",\t;|"
_FENCE = re.compile(r"```\w*")
_NUMBERED = re.compile(r"(\D*)(\d{1,18})")


def blocks(source: Source, is_header: IsHeader | None, size: int) -> Iterator[Block]:
    """Find the separator and the header of a text table, and yield its rows in blocks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with source.text() as text:
        head = text.readlines(1 << 16)
        head += islice(text, max(0, HEAD_ROWS - len(head)))
        if head and "\0" in head[0]:
            raise InputError(f"{source}: this is not a table. Use CSV, Parquet, Excel or JSON.")
        separator = max(_SEPARATORS, key=lambda mark: _fit(head, mark, is_header))
        origin = Origin(source, "line", separator)
        rows = _split(origin, chain(head, text), separator, _is_spaced(head, separator))
        yield from under_header(origin, rows, is_header, min(size, _BLOCK_ROWS))


def _is_spaced(head: list[str], separator: str) -> bool:
    """Typed as `id, name`: a header spaced like that shows that the space is no part of a cell."""
    first = next((line for line in head if separator in line), "").strip()
    return 0 < first.count(separator) == first.count(f"{separator} ")


def _fit(head: list[str], separator: str, is_header: IsHeader | None) -> tuple[bool, int, int]:
    """Score a separator: the right one shows the wanted header and gives most rows one width."""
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
    line, fenced = 1, None
    try:
        for row in reader:
            last = reader.line_num
            if last > line and _swallows_rows(row, separator):
                raise InputError(
                    f"{origin.place(line)}: a quote opens a cell that runs on to line "
                    f"{last}, over what look like other rows. Put that cell in quotes "
                    'and write each quote inside it as "". If it is one cell, use JSON Lines.'
                )
            if fenced is False and row and row[0].strip():
                yield line, row
            elif filled(row):
                # A table copied from a chat comes in a Markdown fence.
                is_fence = fenced is not False and len(row) == 1 and _FENCE.fullmatch(row[0])
                fenced = fenced or bool(is_fence)
                if not is_fence:
                    yield line, row
            line = last + 1
    except csv.Error as error:
        raise InputError(
            f"{origin.place(line)}: a quoted cell is not closed properly, or is too long "
            f"({error}). "
            'Put the whole cell in quotes and write each quote inside it as "".'
        ) from None


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a row of several lines is more likely several rows between two stray quotes."""
    if len(row) == 1:
        return False
    lines = [line.split(separator) for line in separator.join(row).splitlines() if line.strip()]
    if len(lines) < 2 or any(len(cells) < len(row) or not cells[0].strip() for cells in lines):
        return False
    if separator != "," and separator != ";":
        return all(len(cells) == len(row) for cells in lines)
    # Prose is full of commas, so there the lines must also be numbered like rows.
    ids = [found for cells in lines if (found := _NUMBERED.fullmatch(cells[0]))]
    return len(ids) == len(lines) and all(
        a[1] == b[1] and int(a[2]) + 1 == int(b[2]) for a, b in pairwise(ids)
    )

"""Find the header in a grid of cells, as a text table or a worksheet holds them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Block, Origin

HEAD_ROWS = 40

IsHeader = Callable[[Sequence[str]], bool]
Numbered = tuple[int, Sequence[Any]]


def filled(row: Sequence[Any]) -> int:
    return sum(1 for cell in row if not isinstance(cell, str) or cell.strip())


def _names(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip().lstrip("\ufeff") for cell in row]


def marked(head: Sequence[Numbered], is_header: IsHeader | None) -> int | None:
    if is_header is None:
        return None
    return next((at for at, (_, row) in enumerate(head) if is_header(_names(row))), None)


def under_header(
    origin: Origin, rows: Iterator[Numbered], is_header: IsHeader | None, size: int
) -> Iterator[Block]:
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        return
    at = marked(head, is_header)
    if at is None:
        # A title fills few cells. A header may leave one blank, over an index.
        counts = [filled(row) for _, row in head]
        usual = sorted(counts)[len(counts) // 2]
        at = next(at for at, count in enumerate(counts) if count > usual / 2)
    header = head[at][1]
    names, width = _names(header), len(header)
    # Files joined end to end repeat their header.
    body = (item for item in chain(head[at + 1 :], rows) if width == 1 or item[1] != header)
    while part := list(islice(body, size)):
        cells = [
            row if len(row) == width else _fitted(origin, line, row, width) for line, row in part
        ]
        yield Block(origin, names, list(zip(*cells, strict=True)), [line for line, _ in part])


def _fitted(origin: Origin, line: int, row: Sequence[Any], width: int) -> list[Any]:
    if filled(row[width:]):
        raise InputError(
            f"{origin.place(line)}: {len(row)} cells under a header of {width}. "
            f"Put quotes round any cell that holds {origin.separator!r}."
        )
    return [*row[:width], *[""] * (width - len(row))]

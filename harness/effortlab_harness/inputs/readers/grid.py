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
    """Count the cells that are not blank."""
    return sum(1 for cell in row if not isinstance(cell, str) or cell.strip())


def _names(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip().lstrip("\ufeff") for cell in row]


def marked(head: Sequence[Numbered], is_header: IsHeader | None) -> int | None:
    """Find the first row that has the wanted column names."""
    if is_header is None:
        return None
    return next((at for at, (_, row) in enumerate(head) if is_header(_names(row))), None)


def under_header(
    origin: Origin,
    rows: Iterator[Numbered],
    is_header: IsHeader | None,
    size: int,
    left_out: Sequence[str] = (),
) -> Iterator[Block]:
    """Find the header, and yield the rows below it in blocks of `size`."""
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
    notes = [*left_out, *(f"{origin.place(n)} is above the header" for n, _ in head[:at])]

    def body() -> Iterator[Numbered]:
        for line, row in chain(head[at + 1 :], rows):
            # Files joined end to end repeat their header.
            if width > 1 and row == header:
                notes.append(f"{origin.place(line)} repeats the header")
            else:
                yield line, row if len(row) == width else _fitted(origin, line, row, width)

    data = body()
    part = list(islice(data, size))
    while part:
        following = list(islice(data, size))
        lines, cells = zip(*part, strict=True)
        yield Block(origin, names, list(zip(*cells, strict=True)), lines, tuple(notes))
        part = following
        notes.clear()


def _fitted(origin: Origin, line: int, row: Sequence[Any], width: int) -> list[Any]:
    if filled(row[width:]):
        raise InputError(
            f"{origin.place(line)}: {len(row)} cells under a header of {width}. "
            f"Put quotes round any cell that holds {origin.separator!r}."
        )
    return [*row[:width], *[""] * (width - len(row))]

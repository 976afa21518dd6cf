"""Workbooks, which are read whole."""

import io
from collections.abc import Iterator
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.readers.grid import (
    HEAD_ROWS,
    IsHeader,
    filled,
    marked,
    under_header,
)
from effortlab_harness.inputs.rows import Block, Origin
from effortlab_harness.source import Source


def blocks(source: Source, is_header: IsHeader | None, size: int) -> Iterator[Block]:
    """Read every sheet with the wanted header, or else the first that has anything in it."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.binary() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        grids = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for name in book.sheet_names
        }
    except CalamineError as error:
        raise InputError(
            f"{source}: not a readable workbook ({error}). Save it as .xlsx."
        ) from None
    sheets = {
        name: rows
        for name, grid in grids.items()
        if (rows := [(n, list(map(_whole, row))) for n, row in enumerate(grid, 1) if filled(row)])
    }
    chosen = [
        name for name, rows in sheets.items() if marked(rows[:HEAD_ROWS], is_header) is not None
    ]
    chosen = chosen or list(sheets)[:1]
    others = [
        f"{source} [{name}] is another kind of sheet" for name in sheets if name not in chosen
    ]
    for name in chosen:
        origin = Origin(source, "row", sheet=name if len(chosen) > 1 else None)
        yield from under_header(origin, iter(sheets[name]), is_header, size, others)


def _whole(cell: Any) -> Any:
    """Give 7203 for the 7203.0 that a workbook stores."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell

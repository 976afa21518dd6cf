"""Stream any table that a user brings: CSV, Parquet, Excel or JSON, with its cells as written.

Nothing here imports pandas, since a prompts run reads its rows through this module.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.source import Source, open_text, sources_in, table_suffix

__all__ = [
    "SUFFIXES",
    "Block",
    "Origin",
    "Row",
    "is_total",
    "iter_rows",
    "open_text",
    "read_blocks",
    "table_suffix",
]

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", *PARQUET, *EXCEL, *JSON)
MAX_CELL_CHARACTERS = 1 << 26
_HEAD_ROWS = 40
_SEPARATORS = ",\t;|"

IsHeader = Callable[[Sequence[str]], bool]
Numbered = tuple[int, Sequence[Any]]


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a table came from, for messages."""

    source: Source
    unit: str
    separator: str | None = None
    sheet: str | None = None
    """Set only when a workbook gave several tables."""

    @property
    def label(self) -> str:
        return f"{self.source} [{self.sheet}]" if self.sheet else str(self.source)

    @property
    def name(self) -> PurePath:
        return self.source.name

    def place(self, line: int) -> str:
        return f"{self.label}, {self.unit} {line}"


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive rows of one table. Columns are Arrow arrays for Parquet, else Python values."""

    origin: Origin
    names: Sequence[str]
    columns: Sequence[Any]
    lines: Sequence[int]


@dataclass(frozen=True, slots=True)
class Row:
    origin: Origin
    line: int
    cells: dict[str, Any]

    @property
    def place(self) -> str:
        return self.origin.place(self.line)


def iter_rows(path: Path, expect: Collection[str] = ()) -> Iterator[Row]:
    """Each row by column name. `expect` names columns that tell the header from a title."""
    rows = _named_rows(path, expect)
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    cells = [str(cell) for cell in last.cells.values()]
    # A label beside a number may be a row like any other. A total leaves the words blank.
    is_sheet = last.origin.name.suffix.lower() not in PARQUET + JSON
    if not (is_sheet and "" in cells and is_total(cells)):
        yield last


def is_total(cells: Sequence[str]) -> bool:
    """`Total`, and then nothing but numbers. SUM in capitals is a ticker."""
    label, *rest = [cell.strip() for cell in cells if cell.strip()] or [""]
    return bool(re.fullmatch(r"(?i:(?:grand )?totals?):?|[Ss]um:?", label)) and all(
        re.fullmatch(r"\W*\d[\d\s.,']*(?:[eE][+-]?\d+)?\W*", cell) for cell in rest
    )


def _named_rows(path: Path, expect: Collection[str]) -> Iterator[Row]:
    wanted = {name.casefold() for name in expect}

    def is_header(names: Sequence[str]) -> bool:
        return wanted <= {name.casefold() for name in names}

    for block in read_blocks(path, is_header if wanted else None, size=256):
        for name, count in Counter(block.names).items():
            if name and count > 1:
                raise InputError(
                    f'{block.origin.label}: two columns are called "{name}". Rename one.'
                )
        columns = {
            name: column.to_pylist() if hasattr(column, "to_pylist") else column
            for name, column in zip(block.names, block.columns, strict=True)
            if name
        }
        for line, *cells in zip(block.lines, *columns.values(), strict=True):
            yield Row(block.origin, line, dict(zip(columns, cells, strict=True)))


def read_blocks(
    path: Path, is_header: IsHeader | None = None, *, size: int = 50_000
) -> Iterator[Block]:
    """The tables in a file, `size` rows at a time. A table with no rows gives no block."""
    for source in sources_in(path):
        suffix = source.name.suffix.lower()
        if suffix in PARQUET:
            yield from _parquet(source, size)
        elif suffix in EXCEL:
            yield from _excel(source, is_header, size)
        elif suffix in JSON:
            yield from _json(source, size)
        else:
            yield from _delimited(source, is_header, size)


def _parquet(source: Source, size: int) -> Iterator[Block]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    origin, done = Origin(source, "row"), 0
    with source.binary() as stream:
        try:
            seekable = stream if source.name == source.path else io.BytesIO(stream.read())
            file = pq.ParquetFile(seekable, buffer_size=1 << 20, pre_buffer=False)
            for batch in file.iter_batches(size, use_threads=False):
                lines = range(done + 1, done + 1 + batch.num_rows)
                yield Block(
                    origin, [name.strip() for name in batch.schema.names], batch.columns, lines
                )
                done += batch.num_rows
        except pa.ArrowException as error:
            raise InputError(
                f"{source}: not a whole Parquet file ({error}). Save it again."
            ) from None


def _excel(source: Source, is_header: IsHeader | None, size: int) -> Iterator[Block]:
    """Every sheet with the wanted header, or else the first that has anything in it."""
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
        if (rows := [(n, list(map(_whole, row))) for n, row in enumerate(grid, 1) if _filled(row)])
    }
    chosen = [
        name for name, rows in sheets.items() if _marked(rows[:_HEAD_ROWS], is_header) is not None
    ]
    for name in chosen or list(sheets)[:1]:
        origin = Origin(source, "row", sheet=name if len(chosen) > 1 else None)
        yield from _under_header(origin, iter(sheets[name]), is_header, size)


def _whole(cell: Any) -> Any:
    """A workbook stores 7203 as 7203.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _delimited(source: Source, is_header: IsHeader | None, size: int) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    with source.text() as text:
        head = text.readlines(1 << 16)
        head += islice(text, max(0, _HEAD_ROWS - len(head)))
        if head and "\0" in head[0]:
            raise InputError(f"{source}: this is not a table. Use CSV, Parquet, Excel or JSON.")
        separator = max(_SEPARATORS, key=lambda mark: _fit(head, mark, is_header))
        origin = Origin(source, "line", separator)
        rows = _split(origin, chain(head, text), separator, _is_spaced(head, separator))
        yield from _under_header(origin, rows, is_header, size)


def _is_spaced(head: list[str], separator: str) -> bool:
    """Typed as `id, name`: a header spaced like that shows that the space is no part of a cell."""
    first = next((line for line in head if separator in line), "").strip()
    return 0 < first.count(separator) == first.count(f"{separator} ")


def _fit(head: list[str], separator: str, is_header: IsHeader | None) -> tuple[bool, int, int]:
    """The right separator shows the wanted header and gives most rows one width."""
    rows = list(islice(filter(_filled, csv.reader(head, delimiter=separator)), _HEAD_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    at = _marked(list(enumerate(rows)), is_header)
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
            if ((row and row[0].strip()) or _filled(row)) and not is_fence:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{origin.place(line)}: a quoted cell is not closed properly, or is too long "
            f"({error}). "
            'Put the whole cell in quotes and write each quote inside it as "".'
        ) from None


def _filled(row: Sequence[Any]) -> int:
    return sum(1 for cell in row if not isinstance(cell, str) or cell.strip())


def _names(row: Sequence[Any]) -> list[str]:
    return [str(cell).strip().lstrip("\ufeff") for cell in row]


def _marked(head: Sequence[Numbered], is_header: IsHeader | None) -> int | None:
    if is_header is None:
        return None
    return next((at for at, (_, row) in enumerate(head) if is_header(_names(row))), None)


def _under_header(
    origin: Origin, rows: Iterator[Numbered], is_header: IsHeader | None, size: int
) -> Iterator[Block]:
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        return
    at = _marked(head, is_header)
    if at is None:
        # A title fills few cells. A header may leave one blank, over an index.
        filled = [_filled(row) for _, row in head]
        usual = sorted(filled)[len(filled) // 2]
        at = next(at for at, count in enumerate(filled) if count > usual / 2)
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
    if _filled(row[width:]):
        raise InputError(
            f"{origin.place(line)}: {len(row)} cells under a header of {width}. "
            f"Put quotes round any cell that holds {origin.separator!r}."
        )
    return [*row[:width], *[""] * (width - len(row))]


def _json(source: Source, size: int) -> Iterator[Block]:
    with source.text() as text:
        lines = ((n, line) for n, line in enumerate(text, 1) if line.strip())
        head = list(islice(lines, 2))
        one_a_line = all(line.lstrip().startswith("{") for _, line in head) and (
            len(head) != 1 or source.name.suffix.lower() != ".json"
        )
        origin = Origin(source, "line" if one_a_line else "record")
        records: Iterator[tuple[int, Any]]
        if one_a_line:
            records = ((n, _parsed(source, line, n)) for n, line in chain(head, lines))
        else:
            whole = "".join(line for _, line in head) + text.read()
            records = enumerate(_records(_parsed(source, whole, head[0][0])), 1)
        while part := list(islice(records, size)):
            for line, record in part:
                if not isinstance(record, dict):
                    raise InputError(f"{origin.place(line)}: expected an object of named fields.")
            names = list(dict.fromkeys(name for _, record in part for name in record))
            columns = [[record.get(name) for _, record in part] for name in names]
            yield Block(origin, _names(names), columns, [line for line, _ in part])


def _parsed(source: Source, text: str, first_line: int) -> Any:
    try:
        return orjson.loads(text.rstrip())
    except orjson.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        near = text[error.pos : error.pos + 20].partition("\n")[0]
        advice = "Write a missing value as null." if near.startswith("NaN") else "Correct it."
        raise InputError(
            f"{source}, line {line}: not valid JSON at {near!r} ({error.msg}). {advice}"
        ) from None


def _records(document: Any) -> list[Any]:
    """A list of objects, bare or in an envelope, or one of the shapes that pandas writes."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        names = list(map(str, document["columns"]))
        return [
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row
            for row in document["data"]
        ]
    lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        # What an envelope says once, such as the symbol, holds for each record.
        shared = {name: value for name, value in document.items() if isinstance(value, str)}
        return [{**shared, **row} if isinstance(row, dict) else row for row in lists[0]]
    if lists and lists == values and all(v[0].keys() == lists[0][0].keys() for v in lists):
        return [
            {"listed_under": name, **row} if isinstance(row, dict) else row
            for name, rows in document.items()
            for row in rows
        ]
    if values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        # Row labels are numbers or dates, and column names seldom are.
        if _are_labels(document) and not _are_labels(values[0]):
            return [{"index": key} | row for key, row in document.items()]
        return [
            {"index": key} | {name: v[key] for name, v in document.items()} for key in values[0]
        ]
    return [document]


def _are_labels(keys: Iterable[str]) -> bool:
    return all(key[:1].isdigit() for key in keys)

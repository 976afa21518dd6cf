"""Stream any table that a user brings: CSV, Parquet, Excel or JSON, with its cells as written.

Nothing here imports pandas, since a prompts run reads its rows through this module.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.inputs.readers import arrow, delimited, excel, json
from effortlab_harness.inputs.readers.grid import IsHeader
from effortlab_harness.inputs.rows import Block, Row, rows_of
from effortlab_harness.source import sources_in, table_suffix

PARQUET = (".parquet", ".pq", ".parq")
EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", *PARQUET, *EXCEL, *JSON)
_ROWS_AT_ONCE = 64
"""Few, since a cell may hold a whole image."""


def iter_rows(
    path: Input,
    expect: Collection[str] = (),
    encoding: str | None = None,
    left_out: Callable[[str], None] = lambda why: None,
) -> Iterator[Row]:
    """Each row by column name. `left_out` is told of all that is neither a row nor blank.

    `expect` names the columns that are needed, which tell the header from a title.
    """
    if isinstance(path, InMemory):
        for block in arrow.table_blocks(path, _ROWS_AT_ONCE):
            yield from rows_of(block)
        return
    # Notepad saves prompts.jsonl as prompts.jsonl.txt.
    suffix, sources = table_suffix(path), sources_in(path, encoding)
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() != ".txt"]
    if suffix not in SUFFIXES or {suffix, *suffixes[-1:]} & {".jsonl", ".ndjson"}:
        for source in sources:
            yield from json.lines(source)
        return
    wanted = {plain(name) for name in expect}

    def is_header(names: Sequence[str]) -> bool:
        return wanted <= set(map(plain, names))

    blocks = read_blocks(path, is_header if wanted else None, size=_ROWS_AT_ONCE, encoding=encoding)
    rows = (row for block in blocks for row in rows_of(block, left_out))
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    if suffix not in PARQUET + JSON and _is_closing_total(last.cells, wanted):
        left_out(f"{last.place} is a total")
    else:
        yield last


def plain(name: str) -> str:
    """Spell a column name as a template would: `review_text` for `Review Text`."""
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def _is_closing_total(cells: dict[str, Any], wanted: set[str]) -> bool:
    """Tell a last row that has figures, and lacks the words that a prompt is made from."""
    texts = {plain(name): str(cell).strip() for name, cell in cells.items()}
    return (
        is_total(list(texts.values()))
        and sum(map(bool, texts.values())) > 1
        and any(texts.get(name) == "" for name in wanted)
    )


def is_total(cells: Sequence[str]) -> bool:
    """Tell a row of totals: `Total`, then nothing but numbers. SUM in capitals is a ticker."""
    label, *rest = [cell.strip() for cell in cells if cell.strip()] or [""]
    return bool(re.fullmatch(r"(?i:(?:grand )?totals?):?|[Ss]um:?", label)) and all(
        re.fullmatch(r"\W*\d[\d\s.,']*(?:[eE][+-]?\d+)?\W*", cell) for cell in rest
    )


def read_blocks(
    path: Input,
    is_header: IsHeader | None = None,
    *,
    size: int = 50_000,
    encoding: str | None = None,
    find: json.FindRecords | None = None,
) -> Iterator[Block]:
    """Read the tables in a file, `size` rows at a time. A table with no rows gives no block."""
    if isinstance(path, InMemory):
        yield from arrow.table_blocks(path, size)
        return
    for source in sources_in(path, encoding):
        suffix = source.name.suffix.lower()
        if suffix in PARQUET:
            yield from arrow.parquet_blocks(source, size)
        elif suffix in EXCEL:
            yield from excel.blocks(source, is_header, size)
        elif suffix in JSON:
            yield from json.blocks(source, size, find)
        else:
            yield from delimited.blocks(source, is_header, size)

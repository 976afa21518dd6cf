"""Find market files, hold each table whole, and match its columns by meaning."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import InMemory, Input
from effortlab_harness.inputs.files import files_at
from effortlab_harness.inputs.readers.grid import IsHeader
from effortlab_harness.inputs.readers.json import FindRecords
from effortlab_harness.inputs.rows import Block, Origin
from effortlab_harness.inputs.tables import (
    JSON,
    PARQUET,
    SUFFIXES,
    is_total,
    read_blocks,
)
from effortlab_harness.source import COMPRESSED, NOT_DATA

Given = TypeVar("Given", bound=Input)
Vocabulary = Mapping[str, str]
"""For each meaning, the `plain` headers that have it, best first and separated by spaces."""

TICKER_HEADERS = (
    "permno ticker symbol tckrsymb tic tickersymbol stocksymbol sym code stock instrument "
    "listedunder"
)
_DATE = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}|(19|20)\d\d[01]\d[0-3]\d$")
_PADDING = " \t\r\n\0\xa0\u200b\u3000"


@dataclass(frozen=True, slots=True)
class Sheet:
    """One table of a file, whole, with the line that each row came from for messages."""

    origin: Origin
    names: list[str]
    columns: list[pa.Array]
    lines: NDArray[np.int64]
    left_out: int = 0
    """Titles, repeated headers and other sheets that came with it."""

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, column: int) -> pa.Array:
        """Trimmed text, empty where there is none."""
        cells = self.columns[column]
        if pa.types.is_list(cells.type) or pa.types.is_large_list(cells.type):
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), ",")
        try:
            return pc.utf8_trim(cells.cast(pa.large_string()), _PADDING).fill_null("")
        except pa.ArrowException:
            raise InputError(
                f'{self.origin.label}: column "{self.names[column]}" holds {cells.type}. '
                "Save it as text or numbers."
            ) from None

    def strings(self, column: int) -> NDArray[np.object_]:
        return np.asarray(self.text(column).to_numpy(zero_copy_only=False))

    def where(self, keep: NDArray[np.bool_]) -> "Sheet":
        if keep.all():
            return self
        mask = pa.array(keep)
        return replace(self, columns=[c.filter(mask) for c in self.columns], lines=self.lines[keep])

    def refuse_any(self, faulty: NDArray[np.bool_], column: int, problem: str) -> None:
        if faulty.any():
            raise self.refuse(int(faulty.argmax()), column, problem)

    def refuse(self, row: int, column: int, problem: str) -> InputError:
        value = self.text(column)[row].as_py()[:80].replace("\n", " ")
        name = self.names[column] or f"column {column + 1}"
        return InputError(f'{self.origin.place(self.lines[row])}: {name} "{value}" {problem}')

    def lacks(self, what: str, advice: str) -> InputError:
        if 0 < sum(bool(_DATE.match(name)) for name in self.names) <= 2:
            return InputError(
                f"{self.origin.label}: has no header row: it begins {self.names[0][:40]}. Add a "
                "first row that names each column, such as date,open,high,low,close,volume."
            )
        found = ", ".join(f'"{name[:40]}"' for name in self.names[:30])
        more = f" and {len(self.names) - 30} more" if len(self.names) > 30 else ""
        return InputError(
            f"{self.origin.label}: found no {what} among the columns {found}{more}. {advice}"
        )

    def match(
        self, vocabulary: Vocabulary, mapping: Mapping[Any, str] | None = None
    ) -> dict[str, int]:
        """The column of each meaning. The user's mapping wins over the vocabulary."""
        found = meanings(self.names, vocabulary, mapping)
        for meaning, name in (mapping or {}).items():
            if meaning not in found:
                raise self.lacks(f'"{name}"', f"Correct the column given for {meaning}.")
        for column in found.values():
            name = self.names[column]
            for other, twin in enumerate(self.names):
                if name == twin and other != column and self.text(other) != self.text(column):
                    raise InputError(
                        f'{self.origin.label}: two columns are called "{name}". Rename one.'
                    )
        return found


def plain(header: str) -> str:
    """A header without case, spacing, punctuation or unit: `adjclose` for `Adj. Close ($)`."""
    return re.sub(r"(?<=.)\([^)]*\)$|[\W_]", "", header.casefold().replace("%", "percent"))


def loosely(ticker: str) -> str:
    """A ticker without the differences that typing makes: case, width and a closing point."""
    return unicodedata.normalize("NFKC", ticker).upper().rstrip(".")


def meanings(
    names: Sequence[str], vocabulary: Vocabulary, mapping: Mapping[Any, str] | None = None
) -> dict[str, int]:
    """Find the column of each meaning among these headers. The user's `mapping` comes first."""
    mapping = mapping or {}
    plains = [plain(name) for name in names]
    found = {}
    for meaning, name in mapping.items():
        if name in names:
            found[meaning] = names.index(name)
        elif plain(name) in plains:
            found[meaning] = plains.index(plain(name))
    for meaning, headers in vocabulary.items():
        present = (plains.index(header) for header in headers.split() if header in plains)
        column = next((column for column in present if column not in found.values()), None)
        if meaning not in mapping and column is not None:
            found[meaning] = column
    return found


def find_files(*locations: Given) -> list[Given | Path]:
    """The data files at each location: itself, those under a folder, or a pattern's matches."""
    found: list[Given | Path] = []
    for location in locations:
        if isinstance(location, InMemory):
            found.append(location)
            continue
        files = [file for file in files_at(location) if _is_data(file, location)]
        if not files:
            raise InputError(f"{location}: holds no CSV, Parquet, Excel or JSON file.")
        found += files
    return list(dict.fromkeys(found))


def _is_data(file: Path, location: Path) -> bool:
    """Whether a file is named by the path itself, or is a table that lies in its folder."""
    is_table = file.suffix.lower() in SUFFIXES + COMPRESSED and file.stem.lower() not in NOT_DATA
    return is_table or file == location or (not location.is_dir() and file.match(location.name))


def read_sheets(
    files: Sequence[Input],
    is_header: IsHeader,
    encoding: str | None = None,
    *,
    may_be_empty: bool = False,
    find: FindRecords | None = None,
) -> Iterator[Sheet]:
    """Read every table that has rows. It is an error if there is none."""
    empty = True
    for file in files:
        blocks = read_blocks(file, is_header, size=8192, encoding=encoding, find=find)
        for (origin, names), run in groupby(blocks, lambda block: (block.origin, block.names)):
            empty = False
            yield _whole(origin, names, run)
    if empty and not may_be_empty:
        raise InputError(f"{files[0]}: has no rows under a header. Check that it was saved whole.")


def _whole(origin: Origin, names: Sequence[str], blocks: Iterable[Block]) -> Sheet:
    parts = [([*map(_array, b.columns)], np.asarray(b.lines), len(b.left_out)) for b in blocks]
    arrays, lines, left_out = zip(*parts, strict=True)
    columns = [_joined(list(column)) for column in zip(*arrays, strict=True)]
    return Sheet(origin, list(names), columns, np.concatenate(lines), sum(left_out))


def without_footer(sheet: Sheet) -> Sheet:
    """Drop a closing note, such as `Source: NSE`, and a row of totals."""
    origin = sheet.origin
    if isinstance(origin.source, InMemory) or origin.name.suffix.lower() in PARQUET + JSON:
        return sheet
    end = len(sheet)
    while end > 1 and len(sheet.names) > 1:
        cells = (column[end - 1].as_py() for column in sheet.columns)
        first, *rest = [str(cell) for cell in cells if cell not in ("", None)] or [""]
        is_note = not rest and re.search(r"[^\W\d]{2,}:? \S\S", first)
        # TOTAL is a ticker too, and then the row above has it as well.
        repeats = any(column[end - 2].as_py() == first for column in sheet.columns)
        if not is_note and (repeats or not is_total([first, *rest])):
            break
        end -= 1
    return sheet.where(np.arange(len(sheet)) < end)


def _array(cells: Any) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    if isinstance(cells[0], str):
        with suppress(pa.ArrowTypeError):
            return pa.array(cells, pa.large_string()).fill_null("")
    if set(map(type, cells)) <= {float, type(None)}:
        return pa.array(cells, pa.float64())
    return pa.array([_written(cell) for cell in cells], pa.large_string())


def _written(cell: Any) -> str:
    if isinstance(cell, list):
        return ",".join(map(_written, cell))
    if isinstance(cell, dict):
        return _written(cell.get("name") or cell.get("symbol") or cell.get("ticker"))
    if isinstance(cell, bool):
        # A spreadsheet takes the ticker TRUE for a truth value.
        return str(cell).upper()
    if isinstance(cell, date):
        return cell.isoformat()
    return "" if cell is None else str(cell)


def _joined(arrays: list[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1 or pa.types.is_string(arrays[0].type):
        arrays = [array.cast(pa.large_string()) for array in arrays]
    return pa.concat_arrays(arrays) if len(arrays) > 1 else arrays[0]


def ticker_in_name(origin: Origin) -> str:
    """Take the ticker from a file's name.

    `CEG` from `CEG.csv`, `yahoo_CEG.csv`, `CEG/prices.csv` or `ticker=CEG/part-0.parquet`.
    """
    if origin.sheet:
        return origin.sheet
    if folder := re.fullmatch(r"(?i:ticker|symbol)=(.+)", origin.name.parent.name):
        return folder[1]
    stem = origin.name.stem
    if stem in ("prices", "data", "daily", "history") and origin.name.parent.name.isupper():
        return origin.name.parent.name
    if export := re.match(r"Quote-Equity-(.+?)-[A-Z]{2}-\d", stem):
        return export[1]
    capitals = [word for word in re.split("[_ ]", stem) if word.isupper() and not word[0].isdigit()]
    if len(capitals) == 1 and not stem.isupper():
        return str(capitals[0])
    # A browser's second download, and a history split by year or named for its dates.
    return re.sub(r" \(\d+\)$|(?:_(?:19|20)\d\d(?:-?\d\d){0,2})+$", "", stem)

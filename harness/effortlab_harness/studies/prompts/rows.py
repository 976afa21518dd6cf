"""The rows of a prompts file. Each is parsed only when it is wanted."""

import codecs
import io
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any, Protocol

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs import tables
from effortlab_harness.inputs.source import sources_in

MAX_PROMPT_BYTES = 16_000_000

Row = dict[str, Any]


class Rows(Protocol):
    def __iter__(self) -> Iterator[Any]:
        """Each row that is not blank, in a raw form that is cheap to skip."""

    def parse(self, raw: Any) -> Row: ...

    def place(self, raw: Any) -> str:
        """The file and the line, for a message."""


def open_rows(path: Path, expect: Collection[str]) -> Rows:
    """`expect` names columns that tell a table's header from a title above it."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Correct prompts.file.")
    # Notepad saves prompts.jsonl as prompts.jsonl.txt.
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() != ".txt"]
    suffix = tables.table_suffix(path)
    if suffix not in tables.SUFFIXES or {suffix, *suffixes[-1:]} & {".jsonl", ".ndjson"}:
        return _JsonLines(path)
    return _Table(path, expect)


class _JsonLines:
    """Apart from the table reader, which looks through a whole file for its encoding."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._source, *others = sources_in(path)
        if others:
            raise InputError(f"{path}: the archive holds several files. Unpack the one you mean.")

    def __iter__(self) -> Iterator[tuple[int, bytes | str]]:
        with self._source.binary() as stream:
            buffered = io.BufferedReader(stream, 1 << 20)  # type: ignore[type-var]
            encoding = json.detect_encoding(buffered.peek(4)[:4])
            file: IO[Any] = buffered
            if encoding == "utf-8-sig":
                file.read(len(codecs.BOM_UTF8))
            elif encoding != "utf-8":
                file = io.TextIOWrapper(buffered, encoding)
            number = 0
            while line := file.readline(MAX_PROMPT_BYTES + 1):
                number += 1
                if not line.isspace():
                    yield number, line

    def parse(self, raw: tuple[int, bytes | str]) -> Row:
        _, line = raw
        if len(line) > MAX_PROMPT_BYTES:
            raise InputError(f"a line may hold at most {MAX_PROMPT_BYTES:,} bytes.")
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            if "UTF-8" in error.msg:
                raise InputError("JSON must be UTF-8 text. Save the file as UTF-8.") from None
            raise InputError(
                f"not JSON: {error.msg} at column {error.pos + 1}. "
                "Each line must be one whole JSON object; name a JSON array .json."
            ) from None
        if not isinstance(row, dict):
            raise InputError('each line must be a JSON object, such as {"id": 1, "prompt": "Hi"}.')
        return row

    def place(self, raw: tuple[int, bytes | str]) -> str:
        return f"{self._path}, line {raw[0]}"


class _Table:
    def __init__(self, path: Path, expect: Collection[str]) -> None:
        self._path = path
        self._expect = expect

    def __iter__(self) -> Iterator[tables.Row]:
        return tables.iter_rows(self._path, self._expect)

    def parse(self, raw: tables.Row) -> Row:
        if raw.origin.separator is None:
            return raw.cells
        # Saving a CSV file on Windows must not change its prompts, and so buy them again.
        return {name: cell.replace("\r\n", "\n") for name, cell in raw.cells.items()}

    def place(self, raw: tables.Row) -> str:
        return raw.place

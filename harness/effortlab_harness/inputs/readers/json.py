"""JSON Lines, streamed, and JSON documents, which are read whole."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Block, Origin, Row
from effortlab_harness.source import Source

FindRecords = Callable[[Any, list[Any]], list[Any]]
"""Given a document and the records that its outer shape suggests, returns the records to read."""

MAX_LINE_CHARACTERS = 16_000_000
_BLOCK_CHARACTERS = 2**16
_ADVICE = {
    "line": "Put one whole object on each line; name an array .json.",
    "record": "Correct it.",
}


class _Line(Row):
    __slots__ = ()

    @property
    def cells(self) -> dict[str, Any]:
        if len(self.content) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{self.place}: a line may hold at most {MAX_LINE_CHARACTERS:,} characters."
            )
        return _record(self.origin, self.line, _parsed(self.origin, self.content, self.line))


def lines(source: Source) -> Iterator[Row]:
    """Yield each line that is not blank, parsed only if its cells are wanted."""
    origin = Origin(source, "line")
    with source.text(newline="\n") as text:
        for number, line in enumerate(_bounded_lines(text), 1):
            if not line.isspace():
                yield _Line(origin, number, line)


def _bounded_lines(text: TextIO) -> Iterator[str]:
    """Yield each line, cut just past the limit. Decoding in large blocks is twice as fast."""
    while block := text.read(_BLOCK_CHARACTERS):
        start = 0
        while end := block.find("\n", start) + 1:
            yield block[start:end]
            start = end
        if rest := block[start:]:
            yield rest + text.readline(max(MAX_LINE_CHARACTERS + 1 - len(rest), 0))


def blocks(source: Source, size: int, find: FindRecords | None = None) -> Iterator[Block]:
    """Read a file of JSON lines, or the records of one JSON document, in blocks."""
    with source.text() as text:
        filled = ((n, line) for n, line in enumerate(text, 1) if line.strip())
        head = list(islice(filled, 2))
        one_a_line = all(line.lstrip().startswith("{") for _, line in head) and (
            len(head) != 1 or source.name.suffix.lower() != ".json"
        )
        origin = Origin(source, "line" if one_a_line else "record")
        records: Iterator[tuple[int, Any]]
        if one_a_line:
            records = ((n, _parsed(origin, line, n)) for n, line in chain(head, filled))
        else:
            whole = "".join(line for _, line in head) + text.read()
            document = _parsed(origin, whole, head[0][0])
            outer = _records(document)
            records = enumerate(find(document, outer) if find else outer, 1)
        while part := list(islice(records, size)):
            names = list(dict.fromkeys(name for item in part for name in _record(origin, *item)))
            columns = [[record.get(name) for _, record in part] for name in names]
            yield Block(origin, list(map(str.strip, names)), columns, [line for line, _ in part])


def _record(origin: Origin, line: int, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f'{origin.place(line)}: expected a JSON object, such as {{"id": 1}}.')
    return record


def _parsed(origin: Origin, text: str, first_line: int) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line = first_line + min(error.lineno - 1, text.rstrip().count("\n"))
        near = text[error.pos : error.pos + 20].partition("\n")[0]
        advice = (
            "Write a missing value as null." if near.startswith("NaN") else _ADVICE[origin.unit]
        )
        raise InputError(
            f"{origin.label}, line {line}: not JSON at {near!r} ({error.msg}). {advice}"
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

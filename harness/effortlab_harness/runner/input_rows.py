"""Copying a job's input rows for the store, so that `results` and exports need no input file."""

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import orjson

from effortlab_harness.job import Task
from effortlab_harness.store.journal import SEGMENT_BYTES

ROWS = "rows"
_OPTIONS = orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY


class InputRows:
    """Writes a new folder: a bundle's files in `rows/`, and the cells' types in `columns.json`.

    Each file is written and synced by a second thread, while the next one's rows are listed.
    """

    def __init__(self, folder: Path) -> None:
        (folder / ROWS).mkdir(parents=True)
        self._folder = folder
        self._writer = ThreadPoolExecutor(1)
        self._saved: list[Future[None]] = []
        self._lines: list[bytes] = []
        self._size = 0
        self._kinds: dict[tuple[str, Any], None] = {}
        self._id: str | None = None
        self._place: dict[str, Any] = {"input_row": -1}

    def __enter__(self) -> Self:
        return self

    def add(self, task: Task) -> Mapping[str, Any]:
        """Copy the task's row if it is new. Returns its number and digest, for the listing."""
        if task.input is None:
            return {}
        if task.id != self._id:
            cells = _json(task.input)
            digest = _short_hash(cells) + _short_hash(task.id.encode())
            self._lines.append(line := b"%b\t%b\n" % (digest.encode(), cells))
            self._size += len(line)
            if self._size > SEGMENT_BYTES:
                self._end_part()
            for name, value in task.input.items():
                self._kinds[name, _kind(value)] = None
            self._id = task.id
            self._place = {"input_row": self._place["input_row"] + 1, "input_digest": digest}
        return self._place

    def _end_part(self) -> None:
        """Wait for the last file, so that at most two are in memory, and start on the next."""
        if self._saved:
            self._saved[-1].result()
        if self._lines:
            name = f"inputs.{len(self._saved)}.{max(map(len, self._lines))}.tsv"
            self._saved.append(self._writer.submit(_save, self._folder / ROWS / name, self._lines))
            self._lines, self._size = [], 0

    def __exit__(self, failure: object, *_: object) -> None:
        with self._writer:
            if failure:
                return
            self._end_part()
        for saved in self._saved:
            saved.result()
        columns: dict[str, list[str]] = {}
        for name, kind in self._kinds:
            columns.setdefault(str(name), []).extend([kind] if kind else [])
        (self._folder / "columns.json").write_bytes(orjson.dumps(columns))


def _save(path: Path, lines: list[bytes]) -> None:
    with path.open("wb") as file:
        # In one piece, since a thread beside a busy one waits for its turn after each write.
        file.write(b"".join(lines))
        file.flush()
        os.fsync(file.fileno())


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _kind(value: Any) -> str | None:
    """What JSON would forget, such as that a value was a date. An empty cell has no kind."""
    if type(value) is str:
        return "str" if value else None
    if isinstance(value, datetime) and value.tzinfo:
        return "instant"
    if type(value) is int and value.bit_length() > 63:
        return "str"
    return None if value is None else type(value).__name__


def _json(value: Any) -> bytes:
    try:
        return orjson.dumps(value, default=str, option=_OPTIONS)
    except orjson.JSONEncodeError:  # An integer beyond 64 bits, or half a surrogate pair.
        if isinstance(value, Mapping):
            return orjson.dumps({str(k): orjson.Fragment(_json(v)) for k, v in value.items()})
        return orjson.dumps(str(value).encode(errors="replace").decode())

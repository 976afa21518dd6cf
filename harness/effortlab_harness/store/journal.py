"""The append-only journal. A record is safe from a killed process once `append` returns.

Each writer has a lock that shows it is alive, and segments of its own, named
`<writer>-<number>.<digest of its tables>.f<format>`. In a `.jsonl` segment, a line is
`{"<table>": {<row>}}`. A `.bundle` is a folder of rows that appear together or not at all, though
its files are folded one by one. Each is `<table>.parquet`, `<table>.<part>.parquet` or
`inputs.<part>.<bytes of longest line>.tsv`, whose lines are a digest, a tab and a row's JSON.
Format 2 wrote those as `.jsonl`.
"""

import itertools
import os
import secrets
import shutil
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, Self

import orjson

from effortlab_harness.atomic import replacing
from effortlab_harness.store import schema
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.migrations import FORMAT

# Each fold pads the database, so a slow run folds only every few minutes. Our readers see the
# journal, and only a plain DuckDB connection notices the delay.
SEGMENT_BYTES = 16 * 2**20
SEGMENT_SECONDS = 300.0
LONG_LINE_BYTES = 2**20
"""A longer line gets a segment to itself, so that others can be read with small buffers."""
SPARE_BYTES = 128 * 2**20
"""Sending stops with this much disk left, which leaves room for the replies in flight."""
_MOST_QUEUED = 256


def encode(table: str, row: Mapping[str, Any]) -> bytes:
    """One record as the journal stores it. Records may be joined end to end."""
    return orjson.dumps({table: row}, option=orjson.OPT_APPEND_NEWLINE)


def new_writer() -> str:
    """A name for a writer's segments, which sorts after those made before it."""
    return f"{time.time_ns():x}{secrets.token_hex(4)}"


class Sink(ABC):
    """Where a run's records go: its store's journal, or a channel that leads there."""

    fault: str | None = None
    """Set when records cannot be kept, as on a failing or nearly full disk: buy nothing more."""

    @abstractmethod
    def queue(self, table: str, row: Mapping[str, Any]) -> None:
        """Add a row to `log_<table>` at the next `flush`. A failure sets `fault`."""

    @abstractmethod
    def flush(self) -> None:
        """Make what is queued safe from the end of this process."""

    def flush_soon(self) -> None:
        """As `flush`, but a sink that writes slowly may wait a moment for the next `flush`."""
        self.flush()

    def append(self, table: str, row: Mapping[str, Any]) -> None:
        self.queue(table, row)
        self.flush()

    def sync(self) -> None:
        """Make what is queued safe from a power cut too."""
        self.flush()


class Journal(Sink):
    def __init__(self, store: str | Path) -> None:
        self.layout = Layout(store)
        self.layout.prepare()
        self.layout.journal.mkdir(exist_ok=True)
        self.sealed = 0
        """How many segments are complete and may be folded."""
        self._writer = new_writer()
        self._alive = self.layout.writer_lock(self._writer)
        with self.layout.exclusive_access():
            self._alive.acquire()
        self._number = 0
        self._file: FileIO | None = None
        self._size = 0
        self._opened = 0.0
        self._retired: list[FileIO] = []
        self._unwritten: list[bytes] = []
        self._refused = False
        self._writing = threading.Lock()
        self._syncing = threading.Lock()
        self._closing = threading.Event()
        self._check_space()
        self._keeper = threading.Thread(target=self._keep, name="journal", daemon=True)
        self._keeper.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def unwritten(self) -> int:
        """Records not yet written. What the disk refuses is offered again each second."""
        return len(self._unwritten)

    def queue(self, table: str, row: Mapping[str, Any]) -> None:
        """As `append`, but the row waits for the next `flush`, and for a second at most."""
        # Order is kept, so that no verdict is ever stored without its reply.
        self._unwritten.append(encode(table, row))
        if len(self._unwritten) >= _MOST_QUEUED:
            self.flush()

    def flush(self) -> None:
        """Write what is queued, in one system call where possible."""
        if self._unwritten and not self._refused:
            with self._writing:
                self._write_queued()

    def sync(self) -> None:
        """Make all that was appended safe from a power cut."""
        self.flush()
        with self._syncing:
            with self._writing:
                retired, self._retired, current = self._retired, [], self._file
            try:
                for file in retired:
                    with file:
                        os.fsync(file.fileno())
                if current:
                    os.fsync(current.fileno())
            except OSError as error:
                self._fail(error)

    @contextmanager
    def bundle(self) -> Iterator[Path]:
        """A folder for a bundle's files, which join the store together on exit."""
        self.flush()
        with self._writing:
            name = self._next_name()
        draft = self.layout.journal / f"{name}.draft"
        draft.mkdir()
        try:
            yield draft
            for path in draft.iterdir():
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            draft.rename(draft.with_suffix(".bundle"))
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self.sealed += 1

    def receive(self, writer: str, records: bytes) -> None:
        """Store records that this version encoded elsewhere, as all that one writer wrote.

        Receiving the same writer's again adds nothing. Raises `OSError`.
        """
        long = max(map(len, records.split(b"\n"))) > LONG_LINE_BYTES
        name = f"{writer}-0000001.{schema.digest()}.f{FORMAT}{'.long' * long}.jsonl"
        path = self.layout.journal / name
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(records)
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        self._closing.set()
        self._keeper.join()
        with self._writing:
            self._write_queued()
            self._retire()
        self.sync()
        self._alive.release()

    def _next_name(self) -> str:
        self._number += 1
        return f"{self._writer}-{self._number:07d}.{schema.digest()}.f{FORMAT}"

    def _write_queued(self) -> None:
        failures = 0
        # The second try starts a new segment, which gets past a limit on the size of a file.
        while self._unwritten and failures < 2:
            short = lines = self._unwritten.copy()  # Another thread may add to it meanwhile.
            if max(map(len, lines)) > LONG_LINE_BYTES:
                short = list(itertools.takewhile(lambda line: len(line) <= LONG_LINE_BYTES, lines))
            data = b"".join(short) or lines[0]
            written = self._write(data, long=not short)
            if written == len(data):
                del self._unwritten[: len(short) or 1]
            else:
                failures += 1
                # A line that lacks only its line feed can be read.
                del self._unwritten[: data.count(b"\n", 0, written + 1)]
        self._refused = failures == 2

    def _write(self, data: bytes, long: bool) -> int:
        written = 0
        try:
            if long or self._size > SEGMENT_BYTES:
                self._retire()
            file = self._file or self._open(".long.jsonl" if long else ".jsonl")
            while written < len(data):
                written += file.write(data[written:])
        except OSError as error:
            self._fail(error)
        self._size += written
        # A torn line must stay the last of its segment.
        if long or written < len(data):
            self._retire()
        return written

    def _open(self, suffix: str) -> FileIO:
        self._file = FileIO(self.layout.journal / f"{self._next_name()}{suffix}", "xb")
        self._opened = time.monotonic()
        return self._file

    def _retire(self) -> None:
        if self._file:
            self._retired.append(self._file)
            self._file, self._size = None, 0
            self.sealed += 1

    def _fail(self, error: OSError) -> None:
        self.fault = (
            f"the journal in {self.layout.journal} cannot be written ({error.strerror}). "
            "Free some space on that disk"
        )

    def _check_space(self) -> None:
        with suppress(OSError):
            free = shutil.disk_usage(self.layout.journal).free
            if free < SPARE_BYTES:
                self.fault = (
                    f"the disk under {self.layout.journal} has only {free // 2**20} MB left. "
                    "Free some space on it"
                )

    def _keep(self) -> None:
        while not self._closing.wait(1.0):
            with self._writing:
                self._write_queued()
                if time.monotonic() - self._opened > SEGMENT_SECONDS:
                    self._retire()
            self.sync()
            self._check_space()

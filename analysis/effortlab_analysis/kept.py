"""Keeps the results of slow work on disk, so that a second analysis need not repeat it."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "arch", "matplotlib", "fonttools", "pypdf")


@dataclass(frozen=True, slots=True)
class Kept:
    """A folder of tables, each named by a hash of its inputs and of the code that made it.

    So none can be stale, and the folder can be deleted at any time. With no folder, none is kept.
    """

    folder: Path | None = None

    def table(self, inputs: Iterable[object], make: Callable[[], pa.Table]) -> pa.Table:
        """Read the table that follows from `inputs`, or else `make` and keep it.

        An input is bytes, an array of numbers, or a small value that its `repr` tells in full.
        """
        if self.folder is None:
            return make()
        path = self.folder / f"{_digest(inputs)}.parquet"
        # A file that is missing or damaged, or a folder that is read-only, only costs time.
        with (
            suppress(OSError, pa.ArrowException),
            pq.ParquetFile(path, page_checksum_verification=True) as file,
        ):
            return file.read()
        made = make()
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            pq.write_table(made, path, write_page_checksum=True)
        return made


def _digest(inputs: Iterable[object]) -> str:
    digest = hashlib.sha256(_code())
    for each in inputs:
        if isinstance(each, np.ndarray):
            content = repr((each.shape, each.dtype)).encode() + each.tobytes()
        else:
            content = each if isinstance(each, bytes) else repr(each).encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


@cache
def _code() -> bytes:
    digest = hashlib.sha256(repr([version(name) for name in _LIBRARIES]).encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()

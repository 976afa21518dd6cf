"""Explains what a disk or a file system cannot do, and finds room for scratch files."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from effortlab_harness.errors import InputError
from effortlab_harness.store.layout import Layout

_NO_LOCKS = (
    "the file system has no working file locks",
    "Keep the store on a local disk with --store, or mount that one with locks",
)
_MEANINGS = {
    errno.ENOSPC: ("the disk is full", "Free some space on it"),
    errno.EDQUOT: ("your disk quota is used up", "Free some space, or have it raised"),
    errno.EFBIG: ("a file has reached the largest size allowed", "Raise `ulimit -f`"),
    errno.EROFS: ("the disk is read-only", "Mount it for writing, or choose another --store"),
    errno.EIO: ("the disk is failing", "Check it, or copy the store and its journal to another"),
    errno.ENOLCK: _NO_LOCKS,
}
_SPARE_BYTES = 256 * 2**20


def disk_fault(error: BaseException, place: Path | None = None) -> str | None:
    """Say in words which failure of a disk lies behind an error, and what to do. Else None."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (disk_fault(each, place) for each in error.exceptions)), None)
    if not isinstance(error, OSError | duckdb.Error):
        return None
    for code, (what, advice) in _MEANINGS.items():
        # DuckDB and Arrow give the system's words, and no number.
        if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
            where = getattr(error, "filename", None) or place
            detail = f"{where}: {os.strerror(code)}" if where else " ".join(str(error).split())
            return f"{what} ({detail}). {advice}"
    return None


@contextmanager
def explaining_faults(place: Path | None = None) -> Iterator[None]:
    """Turn a failure of the disk, by default that of `place`, into an `InputError`."""
    try:
        yield
    except Exception as error:
        if why := disk_fault(error, place):
            raise InputError(f"Stopped, since {why}. What was stored is safe.") from None
        raise


def require_locks(layout: Layout) -> None:
    """Refuse a store whose file system cannot lock, where two runs could each pay for a request."""
    if sys.platform == "win32":
        return
    import fcntl

    near = next(folder for folder in layout.read_lock.parents if folder.is_dir())
    with tempfile.TemporaryFile(dir=near) as file:
        try:
            # Ours are of the first kind, and DuckDB's of the second.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            what, advice = _NO_LOCKS
            raise InputError(f"{layout.database}: {what} ({error.strerror}). {advice}.") from None


def scratch_home(layout: Layout) -> Path:
    """A folder for files as large as the store: its work folder, unless that disk lacks room.

    The system's temporary folder comes second, since it may be small or held in memory.
    """
    needed = _SPARE_BYTES
    with suppress(OSError):
        needed += layout.database.stat().st_size
    folders = [layout.work] * os.access(layout.work, os.W_OK) + [Path(tempfile.gettempdir())]
    return max(folders, key=lambda folder: min(shutil.disk_usage(folder).free, needed))

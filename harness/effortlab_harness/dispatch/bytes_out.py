"""Bounds the bytes of the calls in flight, since a count alone lets large files fill memory."""

import asyncio
import threading

from effortlab_harness.dispatch.request import Request

MOST_BYTES = 96 * 2**20
"""A call is in memory about three times over while it is encoded and sent."""
_SMALL_BYTES = 2**15
"""`concurrency` alone bounds calls below this size."""


def bytes_of(request: Request, *, waiting: bool = False) -> int:
    """The memory that a call takes, with its files as base64, or 0 if it is small.

    While a request is only `waiting`, files that are on disk take none.
    """
    size = request.size
    for each in request.task.prompt.attachments:
        if not waiting or isinstance(each.file.content, bytes):
            size += each.file.size * 4 // 3
    return size if size >= _SMALL_BYTES else 0


class BytesOut:
    """Counts the bytes that are in flight. A call of any size may go when no other is."""

    def __init__(self) -> None:
        self._bytes = 0
        self._changing = threading.Lock()

    def has_room(self, size: int) -> bool:
        return not (size and self._bytes) or self._bytes + size <= MOST_BYTES

    def count(self, size: int, call: asyncio.Task[None]) -> None:
        """Count a call's bytes until its task has ended, in whatever way."""
        self._add(size)
        call.add_done_callback(lambda _: self._add(-size))

    def _add(self, size: int) -> None:
        with self._changing:
            self._bytes += size


BYTES_OUT = BytesOut()
"""Shared by every model and run of this process, as its memory is."""

"""Doing one step for many items in a row, which keeps its code in the processor's cache."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_BURST_SECONDS = 0.0002
"""A bound on time also bounds what waits in memory, however large the items.
Longer bursts keep so many objects alive that they set off the garbage collector."""


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """Yield the same items, made in short bursts. An error comes after the items before it."""
    burst: list[T] = []
    until = time.monotonic() + _BURST_SECONDS
    try:
        for item in items:
            burst.append(item)
            if time.monotonic() > until:
                yield from burst
                burst, until = [], time.monotonic() + _BURST_SECONDS
    except Exception:
        yield from burst
        raise
    yield from burst

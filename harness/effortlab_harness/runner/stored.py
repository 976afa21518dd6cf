"""Pairing rows from the store with the job's tasks, which are rebuilt one at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from effortlab_harness.job import Job, Task


def with_tasks(
    job: Job, rows: Iterable[tuple[Any, ...]]
) -> Iterator[tuple[Task, list[tuple[Any, ...]]]]:
    """Rows that begin with a position and come in its order, grouped by their task."""
    groups = itertools.groupby(rows, key=lambda row: row[0])
    ahead, behind = itertools.tee((position, list(group)) for position, group in groups)
    tasks = job.tasks_at(position for position, _ in ahead)
    return ((task, group) for (_, group), task in zip(behind, tasks, strict=False))

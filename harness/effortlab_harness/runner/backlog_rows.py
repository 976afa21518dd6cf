"""A backlog's rows: the columns of a request that is still to be bought, and its rebuilding."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from effortlab_harness.dispatch.key import task_key
from effortlab_harness.dispatch.request import Request
from effortlab_harness.job import InputChanged, Job
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.read_ahead import read_ahead


class BacklogRow(NamedTuple):
    """A request without its prompt. Fields that `Request` also has are explained there."""

    position: int
    """Of its task in the job."""
    arm: int
    prompt_slot: int
    weight: int
    replies: int
    refusals: int
    failures: int
    billed_failures: int
    isolated_failures: int
    key: str
    own_key: str | None
    """The key that its body gives now, if it keeps an earlier one."""
    new_prompt: str | None
    input_digest: str | None


COLUMNS = ", ".join(BacklogRow._fields)
_NUMBERS = BacklogRow._fields.index("key")


def read_rows(path: Path) -> Iterator[BacklogRow]:
    """The rows of a CSV file that has `COLUMNS` as its header."""
    with path.open(encoding="ascii") as file:
        for line in itertools.islice(file, 1, None):
            cells = line.rstrip().split(",")  # Numbers and hashes, so nothing is quoted.
            yield BacklogRow._make([*map(int, cells[:_NUMBERS]), *cells[_NUMBERS:]])


def build_requests(
    job: Job, arms: Sequence[Arm], rows: Iterable[BacklogRow], feedback: Mapping[str, Any]
) -> Iterator[Request]:
    """Each row's request, with its prompt read from the job and checked against its key.

    Rows come in order of position, but those that a provider has refused may follow the rest.
    `feedback` has, by key, what a re-ask tells the model about its last reply.
    """
    return read_ahead(_requests(job, arms, rows, feedback))


def _requests(
    job: Job, arms: Sequence[Arm], rows: Iterable[BacklogRow], feedback: Mapping[str, Any]
) -> Iterator[Request]:
    for _, ascending in itertools.groupby(rows, key=lambda row: row.refusals > 0):
        groups = itertools.groupby(ascending, key=attrgetter("position"))
        ahead, behind = itertools.tee((position, list(group)) for position, group in groups)
        tasks = read_ahead(job.tasks_at(position for position, _ in ahead))
        for position, group in behind:
            task = next(tasks, None)
            # The arms take turns at going first, so that none always meets a cold prompt cache.
            first = position % len(group)
            for row in group[first:] + group[:first]:
                arm = arms[row.arm]
                body = arm.encode(task.prompt) if task else b""
                if task is None or task_key(arm, task, body) != (row.own_key or row.key):
                    raise InputChanged
                yield Request(
                    arm,
                    task,
                    arm.size(task.prompt, body),
                    row.key,
                    row.new_prompt or None,
                    row.prompt_slot,
                    row.weight,
                    row.replies,
                    row.refusals,
                    row.failures,
                    row.billed_failures,
                    row.isolated_failures,
                    feedback=feedback.get(row.key, ()) if job.gives_feedback else None,
                    input_digest=row.input_digest or None,
                )

"""On a worker: an ordinary run of one shard, into a scratch store, with its journal posted home."""

import re
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from distributed import get_worker
from distributed.utils import sync

from effortlab.cluster.mailbox import ABANDON, STOP
from effortlab.project import Project
from effortlab_harness.dispatch.key import task_key
from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.job import Job, Task
from effortlab_harness.providers.arm import Arm
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.prepare import all_arms
from effortlab_harness.runner.run import run_job
from effortlab_harness.store.journal import Journal
from effortlab_harness.studies.manifest import Manifest

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Assignment:
    """All that a task carries. API keys come from the worker's own environment."""

    box: str
    wave: str
    name: str
    manifest: Manifest
    store: Path
    """The run's own, which a job may read its input from."""
    rehearse: bool
    requests: Sequence[tuple[int, Mapping[int, str]]]
    """Each task's position, and its key for each arm to ask."""
    carried: Mapping[str, str]
    """The earlier key under which the run keeps a request, by the key that it gives now."""


def run_shard(assignment: Assignment) -> Progress | None:
    """None if the shard was begun before, by a worker that is lost."""
    post, manifest = _Post(assignment), assignment.manifest
    if not post.begin():
        return None
    try:
        project = Project(manifest, assignment.store, assignment.rehearse)
        job = _Assigned(project.job(), all_arms(manifest), assignment)
        options = Options(
            environment=project.environment(),
            stop=post.stop,
            abandon=post.abandon,
            watch=post.report,
            journal=lambda store: _PostedJournal(store, post, assignment.carried),
        )
        with tempfile.TemporaryDirectory(dir=get_worker().local_directory) as folder:
            return run_job(manifest, job, Path(folder, "shard.duckdb"), options)
    finally:
        with suppress(OSError):
            post.send(last=True)


class _Assigned(Job):
    def __init__(self, job: Job, arms: Sequence[Arm], assignment: Assignment) -> None:
        self._job, self._arms, self._requests = job, arms, assignment.requests
        self.check_version, self.gives_feedback = job.check_version, job.gives_feedback

    def tasks(self) -> Iterator[Task]:
        tasks = self.tasks_at(range(len(self._requests)))
        for _, keys in self._requests:
            task = next(tasks, None)
            if task is None or any(
                task_key(self._arms[at], task, self._arms[at].encode(task.prompt)) != key
                for at, key in keys.items()
            ):
                raise InputError(
                    "its files give other requests than the client's. Give every worker the same "
                    "files and the same version of effortlab."
                )
            yield task

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        chosen = [self._requests[position] for position in positions]
        tasks = self._job.tasks_at(position for position, _ in chosen)
        for task, (_, keys) in zip(tasks, chosen, strict=False):
            arms = frozenset((self._arms[at].model.name, self._arms[at].effort) for at in keys)
            yield task._replace(arms=arms, input=None)


class _Post:
    def __init__(self, assignment: Assignment) -> None:
        self.stop, self.abandon = threading.Event(), threading.Event()
        self._worker, self._wave = get_worker(), assignment.wave
        self._address = {"box": assignment.box, "shard": assignment.name}

    def begin(self) -> bool:
        return bool(self._call("effortlab_begin", wave=self._wave, worker=self._worker.address))

    def report(self, progress: Progress) -> None:
        self.send(progress=orjson.dumps(progress))

    def send(
        self, offset: int = 0, records: bytes = b"", progress: bytes = b"", last: bool = False
    ) -> None:
        order = self._call(
            "effortlab_post", offset=offset, records=records, progress=progress, last=last
        )
        for level, event in (STOP, self.stop), (ABANDON, self.abandon):
            if order >= level:
                event.set()

    def _call(self, handler: str, **fields: object) -> Any:
        call = getattr(self._worker.scheduler, handler)
        fields |= self._address
        return sync(self._worker.loop, call, callback_timeout=_TIMEOUT_SECONDS, **fields)


class _PostedJournal(Journal):
    """A record counts as written only once the scheduler has it, since this machine may vanish."""

    def __init__(self, store: str | Path, post: _Post, carried: Mapping[str, str]) -> None:
        self._post, self._posted, self._carried = post, 0, carried
        super().__init__(store)

    def queue(self, table: str, row: Mapping[str, Any]) -> None:
        # Why the whole run stopped is for the client to say.
        if table != "stops":
            super().queue(table, row)

    def _write(self, data: bytes, long: bool) -> int:
        try:
            self._post.send(self._posted, self._with_home_keys(data))
        except OSError as error:
            self.fault = f"the Dask scheduler cannot be reached ({error})"
            return 0
        self._posted += len(data)
        super()._write(data, long)
        return len(data)

    def _with_home_keys(self, data: bytes) -> bytes:
        def carried(found: re.Match[bytes]) -> bytes:
            return self._carried.get(key := found[0].decode(), key).encode()

        return re.sub(rb'(?<="key":")[0-9a-f]{64}', carried, data) if self._carried else data

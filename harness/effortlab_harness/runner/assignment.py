"""Buying part of a run's backlog in a process that has no store, such as a cluster's worker."""

import copy
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from effortlab_harness.dispatch.budget import Budget
from effortlab_harness.dispatch.context import Context
from effortlab_harness.dispatch.limiter import limiters_of
from effortlab_harness.dispatch.policy import FailurePolicy
from effortlab_harness.dispatch.progress import Progress
from effortlab_harness.dispatch.recorder import Recorder
from effortlab_harness.dispatch.request import Request
from effortlab_harness.dispatch.state import ModelState
from effortlab_harness.dispatch.wakeup import Wakeup
from effortlab_harness.errors import InputError
from effortlab_harness.job import InputChanged, Job
from effortlab_harness.live.sender import LiveSender
from effortlab_harness.manifest.root import Manifest
from effortlab_harness.runner.backlog_rows import BacklogRow, build_requests
from effortlab_harness.runner.model_runner import ModelRunner
from effortlab_harness.runner.prepare import all_arms
from effortlab_harness.runner.shard import with_share
from effortlab_harness.runner.supervisor import Watch, run_until_stopped
from effortlab_harness.store.journal import Sink
from effortlab_harness.transport.auth import auth_for

_OTHER_FILES = (
    "its files give other requests than the client's. Give every worker the same files and the "
    "same version of effortlab."
)


@dataclass(frozen=True, slots=True)
class Assignment:
    """The requests that one worker is to buy, and what it must know of the run. It has no key."""

    manifest: Manifest
    """With the worker's share of the rate limits."""
    budget: Budget
    rows: Mapping[str, Sequence[BacklogRow]]
    """By the model's name."""
    progress: Progress
    """The whole run's, when the assignment was made."""
    feedback: Mapping[str, Any]
    files_stored: set[str]
    is_underway: bool
    """Whether the cluster has bought for this run already, so that a fault may be a passing one."""

    def buy(
        self,
        job: Job,
        sink: Sink,
        environment: Mapping[str, str],
        stop: threading.Event,
        abandon: threading.Event,
        watch: Watch,
    ) -> Progress:
        """Send the requests live, and give every record to `sink`. Blocks until they have ended."""
        manifest, progress, arms = self.manifest, self.progress, all_arms(self.manifest)
        recorder = Recorder(sink, progress, manifest.reasks, job.check_version)
        recorder.files_stored = self.files_stored
        limiters, wakeup = limiters_of(arms), Wakeup()
        states, work, errors = [], [], []

        def requests(state: ModelState) -> Iterator[Request]:
            # An error raised among the calls would cancel those in flight, which are paid for.
            try:
                yield from build_requests(job, arms, self.rows[state.model.name], self.feedback)
            except (InputChanged, InputError) as error:
                errors.append(str(error) or _OTHER_FILES)
                stop.set()

        async def send(state: ModelState) -> None:
            policy = FailurePolicy(state.progress, manifest.outage_hours)
            context = Context(state, policy, self.budget, recorder)
            await LiveSender(context, limiters[state.model.name], requests(state)).run()
            if not state.stopped:
                state.progress.hold_up(None)
            state.finished = True

        for name in self.rows:
            own = [arm for arm in arms if arm.model.name == name]
            states.append(state := ModelState(own, progress.models[name], wakeup))
            state.auth = auth_for(
                own[0], environment, manifest.source, stop, patient=self.is_underway
            )
            work.append(partial(send, state))
        report = partial(watch, progress)
        run_until_stopped(work, states, set(limiters.values()), sink, stop, abandon, report)
        if errors:
            raise InputError(errors[0])
        return progress


def divide(
    manifest: Manifest,
    runners: Sequence[ModelRunner],
    workers: int,
    most_each: int,
    is_underway: bool,
) -> list[Assignment]:
    """Deal the first of the runners' backlogs to the workers, with shares of the cap and limits.

    A task's arms stay together. A model that has yet to pass its admission gate gets only the
    gate's requests.
    """
    dealt: list[dict[str, list[BacklogRow]]] = [{} for _ in range(workers)]
    for runner in runners:
        gate = runner.open_gate_keys()
        rows = runner.backlog.rows()
        if gate and (due := [row for row in runner.backlog.rows() if row.key in gate]):
            rows = iter(due)
        head = itertools.islice(rows, max(workers * most_each // len(runners), 1))
        tasks = itertools.groupby(head, key=attrgetter("position"))
        for part, (_, task) in zip(itertools.cycle(dealt), tasks):
            part.setdefault(runner.state.model.name, []).extend(task)
    sizes = [sum(map(len, part.values())) for part in dealt]
    budget, recorder = runners[0].budget, runners[0].recorder
    return [
        Assignment(
            with_share(manifest, size / sum(sizes), manifest.budget_usd),
            budget.share(size / sum(sizes)),
            part,
            copy.deepcopy(recorder.progress),
            runners[0].backlog.feedback,
            recorder.files_stored,
            is_underway,
        )
        for part, size in zip(dealt, sizes, strict=True)
        if size
    ]

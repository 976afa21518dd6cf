"""Asking in one run the rows of small calls that are made at once with the same settings.

A run costs a fraction of a second however few its rows, and runs of one name go one at a time.
So the calls that arrive while one run starts wait, and then go together in the next.
"""

import bisect
import itertools
import math
import threading
from collections.abc import Hashable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import pyarrow as pa

from effortlab.api.background import in_thread
from effortlab.api.question import Question
from effortlab.api.settled import SettledRows
from effortlab_harness import Arm
from effortlab_harness.dispatch import Progress
from effortlab_harness.errors import InputError
from effortlab_harness.inputs import take_rows
from effortlab_harness.job import Task
from effortlab_harness.runner import Options, all_arms

Answered = tuple[pa.Table, Progress | None]
"""A call's table, and its run's progress unless all its rows were settled before that ended."""

_LOOK_SECONDS = 0.05
_ORDER = ("model", "effort", "generation")


def ask(question: Question, options: Options) -> Answered:
    """Buy what the store lacks of a call's answers, and read them. This blocks."""
    if (likeness := question.likeness()) is not None:
        call = _Call.checked(question, options)
        with _joining:
            queue = _queues.setdefault(likeness, _Queue())
        if answered := queue.answer(call):
            return answered
    rows = SettledRows(question.project(), options, early=False)
    parts = [part for _, part in rows.parts()]
    if options.stop.is_set():
        raise InterruptedError
    return pa.concat_tables(parts), rows.run.result()


@dataclass(slots=True, eq=False)
class _Call:
    """One caller's rows, and the answers that have come for them."""

    question: Question
    options: Options
    rows: pa.Table
    ids: set[str]
    """Empty if its rows are numbered."""
    lacking: int
    """How many rows of its table have not come yet."""
    worst_usd: float
    """The most that it could cost, if that must fit under a cap of its own. Otherwise 0."""
    parts: list[pa.Table] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    result: Future[Answered | None] = field(default_factory=Future)
    """None if it must be asked alone after all."""
    run: "_Run | None" = None

    @classmethod
    def checked(cls, question: Question, options: Options) -> "_Call":
        """Read its rows first, so that a bad one fails its own call and no other."""
        project = question.project()
        job = project.design.input_rows()
        assert job and question.rows is not None
        tasks, arms, settings = list(job.tasks()), all_arms(project.manifest), question.settings
        ids = set() if job.is_numbered else {task.id for task in tasks}
        worst_usd = 0.0
        if settings.get("budget_usd") is not None and not settings.get("name"):
            each = (_worst_usd(arm, task) for arm in arms for task in tasks)
            worst_usd = (1 + project.manifest.reasks) * sum(each)
        return cls(question, options, question.rows, ids, len(tasks) * len(arms), worst_usd)

    @property
    def is_waiting(self) -> bool:
        return not (self.result.done() or self.options.stop.is_set())

    def table(self) -> pa.Table:
        """Join its answers into the table that it would have had alone."""
        table = pa.concat_tables(self.parts, promote_options="permissive")
        if not self.ids:
            table = table.set_column(0, "id", pa.array(str(n + 1) for n in self.numbers))
        keys = list(zip(self.numbers, *(table[name].to_pylist() for name in _ORDER), strict=True))
        return take_rows(table, sorted(range(len(keys)), key=keys.__getitem__))


def _worst_usd(arm: Arm, task: Task) -> float:
    assert arm.pricing, "a capped run's models all have prices"
    try:
        size = arm.size(task.prompt, arm.encode(task.prompt))
    except InputError:
        return math.inf  # It then goes alone, and its run says what is wrong.
    return arm.pricing.worst_case_usd(size, arm.model.max_output_tokens, False)


class _Run:
    """One run of several calls' rows, which gives each call its answers once it has them all."""

    def __init__(self, calls: list[_Call]) -> None:
        self.calls, self.options = calls, Options(watch=self._watch)
        self.has_started, self.has_ended = threading.Event(), threading.Event()
        self._starts = [0, *itertools.accumulate(len(call.rows) for call in calls)]

    def go(self) -> None:
        try:
            self._answer()
        except BaseException as error:
            for call in self.calls:
                if call.result.done():
                    continue
                # Only asking each alone can tell whose input it was.
                if isinstance(error, InputError) and len(self.calls) > 1:
                    call.result.set_result(None)
                else:
                    call.result.set_exception(error)
        finally:
            self.has_ended.set()
            self.has_started.set()

    def _answer(self) -> None:
        question, is_shared = self.calls[0].question, len(self.calls) > 1
        if is_shared:
            question = question.with_rows(pa.concat_tables(call.rows for call in self.calls))
        rows = SettledRows(question.project(), self.options, early=is_shared)
        for numbers, part in rows.parts():
            self._deal(numbers, part)
            # The last to be answered waits for the run's end, which leaves the database whole.
            if any(call.lacking and call.is_waiting for call in self.calls) and not rows.has_ended:
                for call in self.calls:
                    if not (call.lacking or call.result.done()):
                        call.result.set_result((call.table(), None))
        for call in self.calls:
            if call.is_waiting:
                call.result.set_result((call.table(), rows.run.result()))

    def _deal(self, numbers: list[int], part: pa.Table) -> None:
        at = 0
        for index, own in itertools.groupby(numbers, lambda n: bisect.bisect(self._starts, n) - 1):
            call, theirs = self.calls[index], [number - self._starts[index] for number in own]
            call.parts.append(part.slice(at, len(theirs)))
            call.numbers += theirs
            call.lacking -= len(theirs)
            at += len(theirs)

    def _watch(self, progress: Progress) -> None:
        self.has_started.set()
        shown = next((call.options.watch for call in self.calls if call.is_waiting), None)
        if shown:
            shown(progress)


class _Queue:
    """The calls of one likeness that wait for their run to start."""

    def __init__(self) -> None:
        self._waiting: list[_Call] = []
        self._is_served = False

    def answer(self, call: _Call) -> Answered | None:
        """Wait for a call's answers. Raises `InterruptedError` if its caller leaves first."""
        with _joining:
            self._waiting.append(call)
            if not self._is_served:
                self._is_served = True
                in_thread(self._serve)
        while call.is_waiting:
            wait([call.result], _LOOK_SECONDS)
        if call.result.done():
            return call.result.result()
        with _joining, suppress(ValueError):
            self._waiting.remove(call)
        # Its few rows stay in a run that others wait for. The last to leave stops that.
        if (run := call.run) and not any(other.is_waiting for other in run.calls):
            run.options.stop.set()
            while not run.has_ended.wait(_LOOK_SECONDS):
                if call.options.abandon.is_set():
                    run.options.abandon.set()
        raise InterruptedError

    def _serve(self) -> None:
        while run := self._next_run():
            in_thread(run.go)
            is_named = run.calls[0].question.settings.get("name")
            (run.has_ended if is_named else run.has_started).wait()

    def _next_run(self) -> _Run | None:
        """Take the waiting calls, but for any that repeats an id or might not fit under the cap.

        Calls with a cap each share one of that size, so none can spend more than its own.
        """
        with _joining:
            ids: set[str] = set()
            calls: list[_Call] = []
            worst_usd = 0.0
            for call in self._waiting:
                fits = worst_usd + call.worst_usd <= (call.question.settings.get("budget_usd") or 0)
                if not calls or (fits and ids.isdisjoint(call.ids)):
                    ids, worst_usd = ids | call.ids, worst_usd + call.worst_usd
                    calls.append(call)
            self._is_served = bool(calls)
            run = _Run(calls) if calls else None
            for call in calls:
                call.run = run
            self._waiting = [call for call in self._waiting if call.run is None]
        return run


_queues: WeakValueDictionary[Hashable, _Queue] = WeakValueDictionary()
_joining = threading.Lock()

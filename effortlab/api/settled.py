"""Reading a run's rows from the store while it goes on.

The store is the only queue between the run and its reader, so a slow reader costs no memory and
holds up no reply.
"""

import tempfile
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from effortlab.api.background import in_thread
from effortlab.api.runs import run_project
from effortlab.output.export.parts import AnswerTable
from effortlab.project import Project
from effortlab_harness.dispatch import Progress
from effortlab_harness.runner import Options
from effortlab_harness.store import file_literal

_LEAST_PAUSE_SECONDS = 0.05
_PAUSE_PER_READING = 3
"""A reading takes longer as a run grows, and gets at most a quarter of the time."""
# A rejected request may be an earlier run's, which this one tries again.
_FINAL_STATES = ("valid", "repaired", "invalid")

Part = tuple[list[int], pa.Table]
"""Rows of the exported table, and for each the number of its input row."""


class SettledRows:
    """Runs a project in a thread, and hands out each row of its table once.

    With `early`, rows come as they are settled, the cached ones first. Otherwise all come at the
    end, in the input's order. Those still pending come last.
    """

    def __init__(self, project: Project, options: Options, *, early: bool) -> None:
        self._project, self._options, self._early = project, options, early
        self._unread: deque[tuple[AnswerTable, ExitStack]] = deque()
        self._reading = threading.Lock()
        self._scratch = tempfile.TemporaryDirectory(prefix="effortlab-")
        self._seen = Path(self._scratch.name, "keys.csv")
        self._settled = self._settled_when_read = 0
        self._has_started = self.has_ended = False
        self.run = in_thread(self._run)
        """The run's `Progress`, once it has ended."""

    def parts(self) -> Generator[Part]:
        """Yield the rows in parts. Closing this stops the run, and waits for it."""
        pause = _LEAST_PAUSE_SECONDS
        try:
            while not self.run.done() or self._unread:
                if self._unread:
                    yield from self._next_parts()
                elif not wait([self.run], pause).done and self._settled > self._settled_when_read:
                    started = time.monotonic()
                    self._read()
                    spent = time.monotonic() - started
                    pause = max(_LEAST_PAUSE_SECONDS, _PAUSE_PER_READING * spent)
            self.run.result()
        finally:
            self.close()

    def close(self) -> None:
        """Stop the run if it is still going, and wait until its replies are stored."""
        if not self.run.done():
            self._options.stop.set()
            wait([self.run])
        while self._unread:
            self._unread.pop()[1].close()
        self._scratch.cleanup()

    def _run(self) -> Progress:
        job = self._project.job()
        # In a job of rounds, a later one may still change what a row's answer is.
        self._early &= not job.has_rounds
        options = replace(self._options, watch=self._watch, finish=lambda: self._read(rest=True))
        return run_project(self._project, options, job)

    def _watch(self, progress: Progress) -> None:
        if self._early:
            self._settled = sum(progress.counts[state] for state in _FINAL_STATES)
            # The first report comes before any call, so what is settled now was cached.
            if self._settled and not self._has_started:
                self._read()
        self._has_started = True
        if not threading.main_thread().is_alive():
            self._options.stop.set()
        if self._options.watch:
            self._options.watch(progress)

    def _read(self, *, rest: bool = False) -> None:
        """Set aside on disk the settled rows that were not read before, or all the `rest`."""
        with self._reading, ExitStack() as stack:
            self._settled_when_read = self._settled
            if self.has_ended or self._options.stop.is_set():
                return
            self.has_ended = rest
            conditions = [] if rest else [f"state IN {_FINAL_STATES}"]
            if self._seen.exists():
                conditions.append(
                    f"key NOT IN (FROM read_csv({file_literal(self._seen)}, header = false, "
                    "columns = {key: 'VARCHAR'}, hive_partitioning = false))"
                )
            table = stack.enter_context(self._project.answer_table(only=" AND ".join(conditions)))
            if not rest and len(table.rows):
                with self._seen.open("a", encoding="ascii") as file:
                    file.writelines(f"{key}\n" for key in table.rows.column("key"))
            self._unread.append((table, stack.pop_all()))

    def _next_parts(self) -> Generator[Part]:
        table, stack = self._unread.popleft()
        with stack:
            numbers, start = table.rows.column("input_row"), 0
            for part in table.typed_parts():
                yield numbers[start : start + len(part)].to_pylist(), part
                start += len(part)

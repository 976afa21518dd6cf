"""What the runner is given: a job is a stream of tasks, each with a check of its reply."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import orjson

from effortlab_harness.in_memory import Input

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa


class File(NamedTuple):
    """An image or a PDF: where it is, and what is known of it without holding it in memory."""

    name: str
    """For messages."""
    content: Path | bytes
    size: int
    pixels: tuple[int, int] = (0, 0)
    pages: int = 0
    is_turned: bool = False
    """Whether a viewer turns or mirrors it, as its Exif orientation asks."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image or a PDF in a message. As JSON it is its public fields, so content names it."""

    media_type: str
    sha256: str
    detail: str | None
    _file: File = field(compare=False, repr=False)

    @property
    def file(self) -> File:
        return self._file

    def read(self) -> bytes:
        """Read the file's bytes. Raises `InputChanged` unless they are those that were listed."""
        content = self._file.content
        with suppress(OSError):
            data = content if isinstance(content, bytes) else content.read_bytes()
            if hashlib.sha256(data).hexdigest() == self.sha256:
                return data
        raise InputChanged


class InputChanged(Exception):
    """The job's files no longer give the requests that were listed."""


class ToolCall(TypedDict):
    """A model's request to run a function. `arguments` is JSON text, as the model wrote it."""

    id: str
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Tools:
    """The functions that a prompt offers. Share one object: its translation is cached."""

    functions: Sequence[Mapping[str, Any]]
    """Each has `name` and `parameters`, a JSON Schema. It may have `description` and `strict`."""
    choice: Literal["auto", "required", "none"] = "auto"
    only: str | None = None
    """The function that must be called, where `choice` is "required"."""
    parallel: bool = True
    """Whether one reply may make several calls."""


class Prompt(NamedTuple):
    """A question in no provider's dialect."""

    messages: Sequence[Mapping[str, Any]]
    """Chat messages: `role` (system, user or assistant) and `content`. That is text or, where a
    user sends files, a list of texts and `Attachment`s. An assistant's message may have
    `tool_calls`, each answered by a message of the role `tool` with its `tool_call_id`."""
    schema: Mapping[str, Any] | None = None
    """JSON Schema of the reply. Share one object between tasks: its translation is cached."""
    fields: Mapping[str, Any] | None = None
    """Further request fields, sent as they are."""
    cache_marks: Sequence[tuple[int, int, Mapping[str, Any]]] = ()
    """The user's own cache markers, in order: a message's index, how many of its characters the
    marker closes, and its `cache_control`. They are sent, but are in no key."""
    tools: Tools | None = None

    @property
    def attachments(self) -> list[Attachment]:
        files: list[Attachment] = []
        for message in self.messages:
            if type(parts := message["content"]) is list:
                files += (part for part in parts if type(part) is Attachment)
        return files


@dataclass(frozen=True, slots=True)
class Repair:
    """One free change that made a reply usable, such as removing a code fence."""

    rule: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a reply is usable: as it came, after repairs, or not at all."""

    state: Literal["valid", "repaired", "invalid"]
    text: str | None = None
    """The repaired answer. None when the reply stands as it came, or is invalid."""
    reason: str | None = None
    repairs: tuple[Repair, ...] = ()
    tool_calls: str | None = None
    """The calls that were accepted, as JSON: a list of `name` and `arguments`."""


VALID = Verdict("valid")

Check = Callable[[str], Verdict]
"""A pure function of a finished, non-empty reply."""


class Task(NamedTuple):
    """One prompt, asked once of each arm. (`id`, `generation`, `variant`) is unique."""

    id: str
    prompt: Prompt
    generation: int = 1
    scope: str = ""
    """Part of the request key. Tasks with the same prompt, generation and scope share an answer."""
    check: Check | None = None
    labels: Mapping[str, Any] | None = None
    """Stored as JSON in `answers.labels`, for the views that give answers their meaning."""
    arms: frozenset[tuple[str, str]] | None = None
    """The (model name, effort) pairs to ask; None asks all."""
    deadline: datetime | None = None
    """An answer that is not stored before this moment is `missed`."""
    variant: str = "default"
    """The template that made the prompt, where a job has several. It is no part of the key."""
    input: Mapping[str, Any] | None = None
    """The row that it was made from, for `results.input`. It is no part of the key."""
    check_calls: Callable[[Sequence[ToolCall]], Verdict] | None = None
    """Judges a reply of tool calls, in place of `check`. Without it, such a reply is invalid."""

    def judge(self, text: str | None, turn: str | None) -> Verdict:
        """Check a finished reply: the tool calls in its `turn` if it has one, else its text."""
        if turn is None:
            return self.check(text or "") if self.check else VALID
        if self.check_calls is None:
            return Verdict("invalid", reason="the reply calls a tool, and none was offered")
        return self.check_calls(orjson.loads(turn)["tool_calls"])


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One part of an input table, such as one date's features. Equal parts are stored once."""

    name: str
    """Rows go to the table `log_<name>`, whose `digest` column the store fills in."""
    part: str
    rows: pa.Table


@dataclass(frozen=True, slots=True)
class Round:
    """What a job is told before each round of a run."""

    run: str
    source: str
    """The manifest's name, for messages."""
    number: int = 0
    """How many rounds this process has finished. What earlier ones did is in the store."""
    planning: bool = False
    """Nothing will be bought or recorded."""
    limit: int | None = None
    """The number given to `--limit` or `--sample`, if the run is such a trial."""
    redo_invalid: bool = False
    accept_revised_data: bool = False
    record: Callable[[str, Mapping[str, Any]], None] = lambda table, row: None
    """Append a row to one of the study's tables. It is on disk before the round buys anything."""
    record_rows: Callable[[str, Iterable[pa.RecordBatch]], None] = lambda table, rows: None
    """The same for many rows, once for each table. A round's are stored all together, or none."""


class FollowUp(NamedTuple):
    """A call to one arm about another's answer. It holds the prompt and that answer."""

    model: str
    effort: str
    added_bytes: int


class NothingDue(Exception):
    """Raised by `next_round` to say why a run has nothing to do, which is no error."""


class Job(ABC):
    """What a manifest asks for. Building one, or listing its tasks, may raise `InputError`."""

    check_version: str = "1"
    """Recorded with each verdict; raise it when a check or repair rule changes."""
    guards_revisions: bool = False
    """Refuse to buy an answered task again merely because its input data changed."""
    append_only: bool = False
    """It lists only today's work. What the run settled or stored earlier stands."""
    gives_feedback: bool = False
    """A re-ask shows the model its reply, and what was wrong with it."""
    buys: bool = True
    """If not, nothing is `due`, and a run only records what the job now asks for."""
    may_be_empty: bool = False
    """Having no tasks is a result, as for a query, and no sign of a wrong file."""
    has_rounds: bool = False
    """Its tasks depend on what the store holds, so `next_round` is called."""

    def next_round(self, store: duckdb.DuckDBPyConnection, round: Round) -> Job | None:
        """Choose the job whose tasks to buy next, which may be this one, or None to end.

        Called before anything else is asked of a job that `has_rounds`, and again whenever a
        round ends with nothing pending. `store` is read-only.
        """
        return None if round.number else self

    def due(self) -> Mapping[str, Sequence[str]] | str | None:
        """Say which of the listed requests to buy in this round, or None for all.

        It is a table, as columns among `id`, `model`, `effort` and `variant`, or a query on the
        store for those four and `generation`. The other requests stay pending, or are `skipped`
        if `facts` has a true `rest_skipped`.
        """
        return None

    def likely_purchases(self, model: str, effort: str, unanswered: int) -> int:
        """Estimate how many of an arm's unanswered requests the rounds will buy, for a plan."""
        return unanswered

    def plan_notes(self, tasks: int) -> list[str]:
        """Say what a plan for so many tasks should add to the job's cautions."""
        return []

    def follow_ups_from(self) -> int | None:
        """Find the first task that exists only because an earlier one was answered.

        A pilot holds back none of those.
        """
        return None

    def follow_up(self) -> FollowUp | None:
        """Describe the call that each answer still to come will bring, so that a plan counts it."""
        return None

    def refusal(self, run: str, facts: Mapping[str, Any]) -> str | None:
        """Say why it cannot continue a run that recorded these `facts` last, if so."""
        return None

    @abstractmethod
    def tasks(self) -> Iterator[Task]:
        """Every task, in the same order each time. Several iterators may be open at once."""

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        """Yield the tasks at these ascending positions. Override it to skip the rest cheaply."""
        listed = enumerate(self.tasks())
        for wanted in positions:
            for position, task in listed:
                if position == wanted:
                    yield task
                    break

    def locate(self, position: int) -> str:
        """Say where the task at this position came from, for messages."""
        return f"task {position + 1}"

    def files(self) -> Sequence[Input] | None:
        """List the files that decide `tasks()`. While none changes, its listing is reused."""
        return None

    def hashes(self) -> Mapping[str, str]:
        """SHA-256 of each template, schema and check by name; a change is an amendment."""
        return {}

    def facts(self) -> Mapping[str, Any]:
        """Give what the analysis must know about the inputs. It is stored in `runs.facts`."""
        return {}

    def snapshots(self) -> Iterable[Snapshot]:
        """Give the input tables to freeze beside the answers."""
        return ()

    def closing_records(
        self, connect: Callable[[], AbstractContextManager[duckdb.DuckDBPyConnection]], run: str
    ) -> Iterable[tuple[str, Mapping[str, Any]]]:
        """List (table, row) pairs to append when a run stops sending. `connect` opens the store."""
        return ()

    def why_waiting(self) -> str | None:
        """Say what must be finished before the job can be bought, if anything."""
        return None

    def why_unverifiable(self) -> str | None:
        """Say why `verify` cannot list the run's requests again, if it cannot."""
        return None

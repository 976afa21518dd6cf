"""`PromptsJob`: one task for each row of a file, and each generation."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.inputs.rows import Row
from effortlab_harness.inputs.schema import ReplySchema, load_schema
from effortlab_harness.inputs.tables import iter_rows
from effortlab_harness.job import Job, Prompt, Task
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.prompts.batch_lines import BatchLine, is_batch_line, read_batch_line
from effortlab_harness.studies.prompts.checks import judge, load_check, wrap_check
from effortlab_harness.studies.prompts.messages import Message, read_messages, user_message
from effortlab_harness.studies.prompts.settings import Prompts

Cells = dict[str, Any]

MAX_ID_CHARACTERS = 1000
MAX_PROMPT_BYTES = 16_000_000
_RULES_VERSION = "1"
_ANY_OBJECT = ReplySchema({"type": "object"}, "json_object")


class PromptsJob(Job):
    """`models` are compared with what Batch lines ask for. `check` replaces `section.check`."""

    def __init__(
        self,
        section: Prompts,
        models: Sequence[Model] = (),
        check: Callable[..., object] | None = None,
    ) -> None:
        self._section = section
        self.schema = load_schema(section.reply_schema) if section.reply_schema else None
        self._check = wrap_check(check) if check else None
        if section.check and not check:
            self._check = load_check(section.check)
        self._template = None
        if section.template:
            from effortlab_harness.inputs.templates import load_template  # Jinja is slow to import.

            self._template = load_template(section.template)
            if not self._template.variables:
                raise InputError(
                    f"{section.template}: it uses no column, so every row would ask the same. "
                    "Name a column in double braces, as in {{ text }}."
                )
        self.check_version = "-".join(
            [_RULES_VERSION, *(part.sha256[:12] for part in (self.schema, self._check) if part)]
        )

        expect = self._template.variables - {"row"} if self._template else {"prompt"}
        self._rows = partial(iter_rows, section.file, expect, section.encoding)
        raw = next(self._rows(), None)
        if raw is None:
            raise InputError(f"{section.file}: it holds no prompts.")
        row = raw.cells
        try:
            self._first_line = read_batch_line(row) if is_batch_line(row) else None
            self.id_name = section.id_column or ("custom_id" if self._first_line else "id")
            self._numbered = not section.id_column and not _find(row, self.id_name)
            if self._first_line:
                self._settle_conflicts(self._first_line, models)
        except InputError as error:
            raise InputError(f"{raw.place}: {error}") from None

    def tasks(self) -> Iterator[Task]:
        return self.tasks_at(count())

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        generations = self._section.generations
        rows = enumerate(self._rows())
        index = -1
        for position in positions:
            wanted, repeat = divmod(position, generations)
            if index < wanted:
                for index, raw in rows:
                    if index == wanted:
                        task = self._read(index, raw)[1]
                        break
                else:
                    return
            yield Task(task.id, task.prompt, repeat + 1, check=task.check) if repeat else task

    def rows(self) -> Iterator[tuple[Cells, Task]]:
        """Each input row, with the first generation of its task."""
        for index, raw in enumerate(self._rows()):
            yield self._read(index, raw)

    def locate(self, position: int) -> str:
        index = position // self._section.generations
        return next(islice(self._rows(), index, None)).place

    def files(self) -> Sequence[Path]:
        section = self._section
        return [path for path in (section.file, section.template, section.reply_schema) if path]

    def hashes(self) -> Mapping[str, str]:
        parts = {"template": self._template, "schema": self.schema, "check": self._check}
        return {name: part.sha256 for name, part in parts.items() if part}

    def reply_schema(self) -> ReplySchema | None:
        """The manifest's schema, or else that of the first Batch line."""
        return self.schema or (self._first_line.schema if self._first_line else None)

    def _read(self, index: int, raw: Row) -> tuple[Cells, Task]:
        row = raw.cells
        try:
            return row, self._task(index, row)
        except InputError as error:
            raise InputError(f"{raw.place}: {error}") from None

    def _task(self, index: int, row: Cells) -> Task:
        schema, fields = self.schema, None
        if self._first_line:
            line = self._batch_line(row, self._first_line)
            messages, fields, schema = line.messages, line.fields or None, schema or line.schema
            if schema:
                line.fields.pop("response_format", None)
        else:
            messages = self._messages(row)
        if self._section.system and messages[0]["role"] != "system":
            messages.insert(0, {"role": "system", "content": self._section.system})
        sent = schema.document if schema and self._section.send_schema else None
        if fields and "response_format" in fields:
            schema = _ANY_OBJECT
        check = None
        if schema or self._check:
            check = partial(judge, schema, self._check, messages[-1]["content"])
        return Task(self._id(index, row), Prompt(messages, sent, fields), check=check)

    def _id(self, index: int, row: Cells) -> str:
        column = _find(row, self.id_name)
        if self._numbered:
            if column:
                raise InputError("it has an id, but the first row has none. Give every row one.")
            return str(index + 1)
        if column is None:
            raise InputError(f"it has no {self.id_name!r}, only {_listed(row)}.")
        written = row[column]
        if isinstance(written, float) and written.is_integer():
            if abs(written) >= 2**53:
                raise InputError("an id this long loses digits as a number. Put it in quotes.")
            written = int(written)
        if written is None or isinstance(written, dict | list | bool) or not str(written).strip():
            raise InputError(f"{column!r} must be a name or a number. Give every row its own.")
        if len(name := str(written)) > MAX_ID_CHARACTERS:
            raise InputError(f"an id may hold at most {MAX_ID_CHARACTERS:,} characters.")
        return name

    def _messages(self, row: Cells) -> list[Message]:
        if self._template:
            values = {name: row[column] for name, column in _spellings(tuple(row)).items()}
            return [_bounded(user_message(self._template.render({"row": row, **values})))]
        columns = _spellings(tuple(row))
        if "prompt" not in columns and "messages" not in columns:
            raise InputError(
                f'it has no "prompt" or "messages", only {_listed(row)}. '
                "Rename one, or set prompts.template."
            )
        prompt = row.get(columns.get("prompt", "prompt"))
        written = row.get(columns.get("messages", "messages"))
        system = row.get(columns.get("system", "system"))
        if prompt and written:
            raise InputError('it has both "prompt" and "messages". Keep one.')
        if written or "prompt" not in columns:
            messages = read_messages(_from_cell(written))
        else:
            messages = [_bounded(user_message(prompt))]
        if system:
            if not isinstance(system, str) or messages[0]["role"] == "system":
                raise InputError('"system" must be text, and the only system message.')
            messages.insert(0, {"role": "system", "content": system})
        return messages

    def _batch_line(self, row: Cells, first: BatchLine) -> BatchLine:
        if not is_batch_line(row):
            raise InputError('a Batch request needs "custom_id" and "body", as the first line has.')
        line = read_batch_line(row)
        if (line.model, line.effort) != (first.model, first.effort):
            raise InputError(
                f"it asks for {line.model} at effort {line.effort}, but the first line for "
                f"{first.model} at {first.effort}. The manifest's models and efforts apply to "
                "every line, so split the file, with a manifest for each part."
            )
        return line

    def _settle_conflicts(self, line: BatchLine, models: Sequence[Model]) -> None:
        if self._template:
            raise InputError("a Batch request is complete as it is. Remove prompts.template.")
        for model in models:
            if line.effort and not model.efforts:
                raise InputError(
                    f"it asks for the effort {line.effort!r}, but the model {model.name!r} has no "
                    f'efforts in the manifest. Add efforts = ["{line.effort}"] there.'
                )
        if models and not any(
            line.model in (None, model.model) and line.effort in (None, *model.efforts)
            for model in models
        ):
            logging.getLogger(__name__).warning(
                "%s names %s; the manifest's models and efforts are asked instead.",
                self._section.file,
                " at effort ".join(repr(part) for part in (line.model, line.effort) if part),
            )


@lru_cache(maxsize=64)
def _spellings(columns: tuple[str, ...]) -> dict[str, str]:
    """Each column under its own name and, where no other shares it, as `review_text`."""
    plain = [_plain(column) for column in columns]
    shared = Counter(plain)
    spellings = {name: c for name, c in zip(plain, columns, strict=True) if shared[name] == 1}
    return spellings | {column: column for column in columns}


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def _find(row: Cells, name: str) -> str | None:
    if name in row:
        return name
    return _spellings(tuple(row)).get(_plain(name))


def _listed(row: Cells) -> str:
    return ", ".join(repr(column[:40]) for column in list(row)[:30]) or "nothing"


def _bounded(message: Message) -> Message:
    text = message["content"]
    # A character takes at most four bytes, so most prompts need no encoding to be measured.
    if 4 * len(text) > MAX_PROMPT_BYTES and len(text.encode()) > MAX_PROMPT_BYTES:
        raise InputError(f"a prompt may hold at most {MAX_PROMPT_BYTES:,} bytes.")
    return message


def _from_cell(messages: Any) -> Any:
    """A spreadsheet can hold messages only as JSON text."""
    try:
        return orjson.loads(messages) if isinstance(messages, str) else messages
    except orjson.JSONDecodeError as error:
        raise InputError(f'"messages" is not JSON: {error.msg}.') from None

"""`PromptsJob`: one task for each row, template and generation."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.rows import Row
from effortlab_harness.inputs.schema import ReplySchema, load_schema
from effortlab_harness.job import Job, Prompt, Task
from effortlab_harness.log import log
from effortlab_harness.manifest.model import Model
from effortlab_harness.store import steps
from effortlab_harness.store.layout import Layout
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.prompts import checks
from effortlab_harness.studies.prompts.batch_lines import (
    BatchLine,
    is_batch_line,
    read_batch_line,
    settings_of_line,
)
from effortlab_harness.studies.prompts.layouts import Cells, as_recorded, find, require
from effortlab_harness.studies.prompts.messages import cache_marks, text_of
from effortlab_harness.studies.prompts.row_tools import RowTools
from effortlab_harness.studies.prompts.settings import Prompts
from effortlab_harness.studies.prompts.sources import Rows
from effortlab_harness.studies.prompts.wording import Wording

if TYPE_CHECKING:
    from effortlab_harness.inputs.typed_columns import TypedColumns

MAX_ID_CHARACTERS = 1000
_RULES_VERSION = "1"
_PYDANTIC_RULES_VERSION = "2"
_ANY_OBJECT = ReplySchema({"type": "object"}, "json_object")


class PromptsJob(Job):
    """Turns each row of `[prompts]` into a task for every template and generation.

    `models` are compared with what Batch lines ask for, and `check` replaces `section.check`.
    Templates and checks cannot see the `withheld` columns. `store` holds the job's `run`, and
    the earlier runs that a query reads.
    """

    def __init__(
        self,
        section: Prompts,
        models: Sequence[Model] = (),
        check: Callable[..., object] | checks.UserCheck | None = None,
        *,
        withheld: Collection[str] = (),
        store: Path | None = None,
        run: str | None = None,
    ) -> None:
        self._section, self._withheld = section, withheld
        self.schema, self._check = _schema_and_check(section, check)
        model = self._check and self._check.model
        rules = _PYDANTIC_RULES_VERSION if model else _RULES_VERSION
        self.check_version = "-".join(
            [rules, *(part.sha256[:12] for part in (self.schema, self._check) if part)]
        )
        self.gives_feedback = section.feedback
        self._wording = Wording(section)
        self.variants = self._wording.variants
        printed = self._wording.columns if self._wording.templates else None
        self._tools = RowTools(section, models, self._check, printed, compares=bool(withheld))
        self._rows = Rows(section, self._wording.columns, store, run)
        self._files = self._rows.attachments
        if not self._rows.are_documents:
            self._wording.require_variety()
        shape = partial(
            checks.judge, self.schema, checks.UserCheck(model=model) if model else None, "", {}
        )
        self._example_files = self._wording.read_examples(shape)

        raw = next(iter(self._rows), None)
        if raw is None and not section.sql:
            raise InputError(f"{self._rows.name}: it holds no prompts.")
        self.may_be_empty = bool(section.sql)
        self._first_row = row = raw.cells if raw else {}
        try:
            line = read_batch_line(row, self._files) if is_batch_line(row) else None
            batch_id = line and ("custom_id" if "custom_id" in row else "key")
            self._first_line, self.id_name = line, section.id_column or batch_id or "id"
            self.is_numbered = not section.id_column and not find(row, self.id_name)
            self._has_own_tools = not line and bool(self.row_settings(row))
            if line:
                self._settle_conflicts(line, models)
        except InputError as error:
            raise InputError(f"{raw and raw.place}: {error}") from None
        self._separates_lines = bool(line) and not _shares_equal_lines(store, run)

    def tasks(self) -> Iterator[Task]:
        return self.tasks_at(count())

    def tasks_at(self, positions: Iterable[int]) -> Iterator[Task]:
        generations, variants = self._section.generations, len(self.variants)
        rows = enumerate(self._rows)
        index = -1
        for position in positions:
            wanted, within = divmod(position, generations * variants)
            if index < wanted:
                for index, raw in rows:
                    if index == wanted:
                        tasks = self._scoped(index, self._read(index, raw)[1])
                        break
                else:
                    return
            variant, repeat = divmod(within, generations)
            yield tasks[variant]._replace(generation=repeat + 1) if repeat else tasks[variant]

    def rows(self) -> Iterator[tuple[Cells, Task]]:
        """Yield each input row, with its first task."""
        for index, raw in enumerate(self._rows):
            row, tasks = self._read(index, raw)
            yield row, tasks[0]

    def row_settings(self, row: Cells) -> dict[str, Any]:
        """Pick what a row sends beside its messages, such as its tools."""
        return settings_of_line(row) if is_batch_line(row) else self._tools.own(self._visible(row))

    def typed_columns(self) -> "TypedColumns":
        """Read the input's columns that have Arrow types, for an export."""
        from effortlab_harness.inputs.typed_columns import TypedColumns  # pyarrow is slow to load.

        if query := self._rows.query:
            return TypedColumns([query.file], without=query.json_columns)
        return TypedColumns(() if self._rows.are_documents else self._rows.files)

    def attachment_columns(self) -> list[str | None]:
        return [find(self._first_row, name) for name in self._section.attachments]

    def locate(self, position: int) -> str:
        index = position // (self._section.generations * len(self.variants))
        return next(islice(self._rows, index, None)).place

    def files(self) -> Sequence[Input] | None:
        section = self._section
        readers = filter(None, (self._files, self._example_files))
        if section.sql or any(reader.has_read_paths for reader in readers):
            return None
        # Templates, schemas and checks count by their hashes.
        return [*self._rows.files, *self._wording.example_files.values()]

    def hashes(self) -> Mapping[str, str]:
        templates = {
            "template" if self._section.template else f"template {name}": template
            for name, template in self._wording.templates.items()
        }
        parts: dict[str, Any] = {**templates, "schema": self.schema, "check": self._check}
        parts["tools"] = self._tools.shared
        return {name: part.sha256 for name, part in parts.items() if part}

    def facts(self) -> Mapping[str, Any]:
        facts: dict[str, Any] = {"system_from_row": True} if self._takes_system_from_row else {}
        if self._has_own_tools:
            facts["tools_from_row"] = True
        if self._rows.query and self._rows.query.marks:
            facts[steps.READS] = self._rows.query.marks
        return facts

    def why_waiting(self) -> str | None:
        why = self._rows.query and self._rows.query.why_unfinished
        if not why or self._section.partial_input:
            return None
        return f"{why}, and prompts.partial_input is not set"

    def refusal(self, run: str, facts: Mapping[str, Any]) -> str | None:
        for key, what, is_taken in (
            ("system_from_row", "system message", self._takes_system_from_row),
            ("tools_from_row", "tools", self._has_own_tools),
        ):
            if is_taken and key not in facts and key not in self._section.model_fields_set:
                return (
                    f'"{run}" was last asked with no {what} from its rows, so it would be bought '
                    f"again. Under [prompts], set {key} = false to keep its answers, or true."
                )
        return None

    @property
    def _takes_system_from_row(self) -> bool:
        reads_column = self._section.system_from_row and not self._wording.templates
        return bool(
            self._wording.system_templates
            or (reads_column and find(self._first_row, "system_prompt"))
        )

    def reply_schema(self) -> ReplySchema | None:
        """Give the manifest's schema, or else that of the first Batch line."""
        return self.schema or (self._first_line.schema if self._first_line else None)

    def _read(self, index: int, raw: Row) -> tuple[Cells, list[Task]]:
        row = raw.cells
        try:
            return row, self._tasks(index, raw, row)
        except InputError as error:
            raise InputError(f"{raw.place}: {error}") from None

    def _tasks(self, index: int, raw: Row, whole: Cells) -> list[Task]:
        row = self._visible(whole)
        if self._section.sql:
            self._refuse_unanswered(row)
        name, tasks = self._id(index, whole), []
        for variant in self.variants:
            schema, fields, line = self.schema, None, None
            if self._first_line:
                line = self._batch_line(row, self._first_line)
                messages, fields, schema = line.messages, line.fields or None, schema or line.schema
                if schema:
                    line.fields.pop("response_format", None)
            else:
                messages = self._wording.asked(raw, row, variant, self._files)
            self._wording.introduce(messages, row, variant)
            sent = schema.document if schema and self._section.send_schema else None
            if fields and "response_format" in fields:
                schema = _ANY_OBJECT
            check = None
            if schema or self._check:
                check = partial(checks.judge, schema, self._check, text_of(messages[-1]), row)
            prompt = Prompt(messages, sent, fields, cache_marks(messages))
            # A text file holds no bytes, so only an attachment can bulk out its row.
            is_text = raw.origin.unit == "line" and not prompt.attachments
            recorded = whole if is_text else as_recorded(whole)
            task = Task(name, prompt, check=check, variant=variant, input=recorded)
            tasks.append(self._tools.equip(task, index, row, line))
        return tasks

    def _visible(self, row: Cells) -> Cells:
        if not self._withheld:
            return row
        hidden = {find(row, name) for name in self._withheld}
        return {name: cell for name, cell in row.items() if name not in hidden}

    def _refuse_unanswered(self, row: Cells) -> None:
        """Refuse a row of NULLs: a template would print nothing for them, and ask anyway."""
        used = {find(row, name) for name in self._wording.columns} - {None, find(row, self.id_name)}
        if used and all(row[name] is None for name in used if name):
            raise InputError(
                "all that the prompt is made from is NULL. To skip rows that an earlier step "
                "left unanswered, add WHERE state IN ('valid', 'repaired')."
            )

    def _scoped(self, index: int, tasks: list[Task]) -> list[Task]:
        sees_row = self._check and "row" in self._check.takes
        scope = (
            self._repeats.get(index)
            if self._separates_lines
            else sees_row and self._scopes.get(index)
        )
        if scope:
            return [task._replace(scope=scope) for task in tasks]
        return tasks

    @cached_property
    def _repeats(self) -> dict[int, str]:
        """Number the Batch lines that repeat an earlier one: a provider samples each anew."""
        seen: Counter[bytes] = Counter()
        repeats = {}
        for index, (_, task) in enumerate(self.rows()):
            seen[asked := _digest(task.prompt._replace(cache_marks=())[:])] += 1
            if seen[asked] > 1:
                repeats[index] = f"repeat {seen[asked]}"
        return repeats

    @cached_property
    def _scopes(self) -> dict[int, str]:
        """Equal prompts share a verdict, so rows that a check can tell apart must not share one."""
        first: dict[bytes, bytes] = {}
        scopes = {}
        for index, raw in enumerate(self._rows):
            row, tasks = self._read(index, raw)
            own = _digest(self._visible(row))
            if {first.setdefault(_digest(task.prompt.messages), own) for task in tasks} != {own}:
                scopes[index] = own.hex()
        return scopes

    def _id(self, index: int, row: Cells) -> str:
        if self.is_numbered:
            if find(row, self.id_name):
                raise InputError("it has an id, but the first row has none. Give every row one.")
            return str(index + 1)
        column = require(row, self.id_name)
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

    def _batch_line(self, row: Cells, first: BatchLine) -> BatchLine:
        if not is_batch_line(row):
            raise InputError('a Batch request needs "custom_id" and "body", as the first line has.')
        line = read_batch_line(row, self._files)
        if (line.model, line.effort) != (first.model, first.effort):
            raise InputError(
                f"it asks for {line.model} at effort {line.effort}, but the first line for "
                f"{first.model} at {first.effort}. The manifest's models and efforts apply to "
                "every line, so split the file, with a manifest for each part."
            )
        return line

    def _settle_conflicts(self, line: BatchLine, models: Sequence[Model]) -> None:
        if self._wording.templates:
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
                self._rows.name,
                " at effort ".join(repr(part) for part in (line.model, line.effort) if part),
            )


def _schema_and_check(
    section: Prompts, given: Callable[..., object] | checks.UserCheck | None
) -> tuple[ReplySchema | None, checks.UserCheck | None]:
    check = checks.wrap_check(given) if given else None
    if section.check and not given:
        check = checks.load_check(section.check)
    if not section.reply_schema:
        return None, check
    if ".py:" not in section.reply_schema.name:
        return load_schema(section.reply_schema), check
    model, source = checks.load_named(str(section.reply_schema))
    schema = checks.schema_of(model, str(section.reply_schema))
    return schema, (check or checks.UserCheck()).with_model(model, source)


def _shares_equal_lines(store: Path | None, run: str | None) -> bool:
    """Whether the stored run gives equal lines one answer. It goes on so, and buys none again."""
    if not (store and run and Layout(store).exists()):
        return False
    query = """SELECT 1 FROM wanted WHERE run = ? AND variant = 'default'
        GROUP BY key, model, effort HAVING count(*) > 1 LIMIT 1"""
    with connect(store, lean=True) as con:
        if not con.execute(query, [run]).fetchall():
            return False
    log("note", equal_lines="share one answer in this run", to_sample_each="change `name`")
    return True


def _digest(value: object) -> bytes:
    return hashlib.blake2b(orjson.dumps(value, default=str), digest_size=12).digest()

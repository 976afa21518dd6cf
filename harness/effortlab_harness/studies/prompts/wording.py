"""What a row is asked: its template, system message, worked examples and attachments."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import orjson

from effortlab_harness.errors import InputError
from effortlab_harness.in_memory import Input
from effortlab_harness.inputs.attachments import Attachments, from_path
from effortlab_harness.inputs.readers.documents import Document
from effortlab_harness.inputs.rows import Row
from effortlab_harness.inputs.tables import iter_rows
from effortlab_harness.job import Check
from effortlab_harness.studies.prompts import layouts
from effortlab_harness.studies.prompts.layouts import Cells
from effortlab_harness.studies.prompts.messages import Message, user_message
from effortlab_harness.studies.prompts.settings import Prompts

if TYPE_CHECKING:
    from effortlab_harness.inputs.templates import Template

T = TypeVar("T")

MAX_EXAMPLES = 1000
_ANSWER_COLUMNS = ("answer", "reply", "output")


class Wording:
    """Turns a row into the messages that ask it."""

    def __init__(self, section: Prompts) -> None:
        self._section = section
        self.templates: dict[str, Template] = {}
        self.system_templates: dict[str, Template] = {}
        self._examples: dict[str, list[Message]] = {}
        paths = {"default": section.template} if section.template else section.templates
        self.variants = list(paths) or ["default"]
        self._systems = self._by_variant(section.system)
        self.example_files: dict[str, Input] = self._by_variant(section.examples)
        to_fill = {n: s for n, s in self._systems.items() if section.system_from_row and "{" in s}
        if paths or to_fill:
            from effortlab_harness.inputs import templates  # Jinja is slow to import.

            self.templates = {name: templates.load_template(path) for name, path in paths.items()}
            for name, system in to_fill.items():
                if template := templates.if_template(system, "prompts.system"):
                    self.system_templates[name] = template

    def _by_variant(self, given: dict[str, T] | T | None) -> dict[str, T]:
        each = given if isinstance(given, dict) else dict.fromkeys(self.variants, given)
        return {variant: own for variant, own in each.items() if own}

    @property
    def columns(self) -> Collection[str]:
        """The columns that a table is expected to have."""
        used = {name for template in self.templates.values() for name in template.variables}
        return used - {"row"} | set(self._section.attachments) or {"prompt"}

    def require_variety(self) -> None:
        for name, template in self.templates.items():
            if not (
                template.variables or name in self.system_templates or self._section.attachments
            ):
                raise InputError(
                    f"{template.name}: it uses no column, so every row would ask the same. "
                    "Name a column in double braces, as in {{ text }}."
                )

    def asked(self, raw: Row, row: Cells, variant: str, files: Attachments) -> list[Message]:
        """Make the row's own messages, with its attachments."""
        template, attached = self.templates.get(variant), []
        if isinstance(raw, Document):
            if row["text"] is None:
                attached = [from_path(raw.source.path)]
            elif not template:
                return [user_message(row["text"])]
            elif not template.variables & {"text", "row"}:
                raise InputError("it is text, which the template leaves out. Add {{ text }}.")
        else:
            for name in self._section.attachments:
                attached += files.in_cell(row[layouts.require(row, name)])
        if template:
            if not attached and not template.variables and variant not in self.system_templates:
                raise InputError("it has no attachment. Give it one, or remove the row.")
            messages = [user_message(layouts.render(template, row))]
        else:
            messages = layouts.messages_in(
                row, files, self._section.system_from_row, bool(attached)
            )
        if attached:
            layouts.attach(messages, attached)
        return messages

    def introduce(self, messages: list[Message], row: Cells, variant: str) -> None:
        """Put the system message and the examples before a row's own messages."""
        if (system := self._systems.get(variant)) and messages[0]["role"] != "system":
            if template := self.system_templates.get(variant):
                system = layouts.render(template, row)
            messages.insert(0, {"role": "system", "content": system})
        if variant in self._examples:
            at = next(at for at, message in enumerate(messages) if message["role"] != "system")
            messages[at:at] = self._examples[variant]

    def read_examples(self, check: Check) -> Attachments | None:
        """Word each worked example as a row is, and return what read their attachments."""
        section = self._section
        if not self.example_files:
            return None
        beside = [path.parent for path in self.example_files.values() if isinstance(path, Path)]
        folders = [*dict.fromkeys(beside), *section.attachment_folders]
        files = Attachments([*folders, section.folder], folders)
        for variant, path in self.example_files.items():
            turns = self._examples[variant] = []
            for count, raw in enumerate(iter_rows(path, self.columns, section.encoding), 1):
                try:
                    if count > MAX_EXAMPLES:
                        raise InputError(f"there may be at most {MAX_EXAMPLES:,} examples.")
                    answer = {"role": "assistant", "content": _answer(raw.cells, check)}
                    asked = self.asked(raw, raw.cells, variant, files)
                    turns += [*(turn for turn in asked if turn["role"] != "system"), answer]
                except InputError as error:
                    raise InputError(f"{raw.place}: {error}") from None
            if not turns:
                raise InputError(f"{path}: it holds no examples.")
        return files


def _answer(row: Cells, check: Check) -> str:
    name = next((name for name in _ANSWER_COLUMNS if layouts.find(row, name)), "answer")
    answer = row[layouts.require(row, name)]
    if answer is None or answer == "":
        raise InputError("its answer is empty. Write one, or remove the row.")
    text = answer if isinstance(answer, str) else orjson.dumps(answer, default=str).decode()
    if (verdict := check(text)).state == "invalid":
        raise InputError(f"its answer would be refused as a reply: {verdict.reason}.")
    return text

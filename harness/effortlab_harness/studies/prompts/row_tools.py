"""Decide which tools each row offers, and say so when a row holds a setting that is not sent."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from effortlab_harness.errors import InputError
from effortlab_harness.job import Task
from effortlab_harness.manifest.model import Model
from effortlab_harness.studies.prompts.batch_lines import BatchLine
from effortlab_harness.studies.prompts.checks import UserCheck, objection_to_calls
from effortlab_harness.studies.prompts.history import arm_of_last_turn
from effortlab_harness.studies.prompts.layouts import Cells, spellings
from effortlab_harness.studies.prompts.messages import text_of
from effortlab_harness.studies.prompts.settings import Prompts
from effortlab_harness.studies.prompts.tools import (
    Toolset,
    from_cell,
    is_function,
    listed,
    load_tools,
    toolset,
)

_TOOL_COLUMNS = ("tools", "functions", "tool_choice", "parallel_tool_calls")
_SETTINGS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens", "logit_bias", "verbosity"),
    *("response_format", "reasoning_effort", "function_call"),
)


class RowTools:
    """Gives each row its own tools, or else the manifest's.

    `printed` are the columns that templates use, which are text and no settings; None if there is
    no template. With `compares`, every arm is asked a row that continues one arm's turn.
    """

    def __init__(
        self,
        section: Prompts,
        models: Sequence[Model],
        check: UserCheck | None,
        printed: Collection[str] | None,
        *,
        compares: bool,
    ) -> None:
        self._section, self._printed = section, printed
        self._check = check if check and check.function else None
        arms = {(model.name, each) for model in models for each in model.efforts or ["default"]}
        self._arms = set() if compares else arms
        self._row_of_id: dict[str, int] = {}
        self._declared = load_tools(section.tools) if section.tools else None
        try:
            self.shared = toolset(self._declared, section.tool_choice) if section.tools else None
        except InputError as error:
            raise InputError(f"prompts.{error}") from None
        self._in_fields = _in_fields(models)
        """Those that models are sent through `fields`, which are only checked here."""
        self._noted: set[str] = set()
        self._columns = lru_cache(maxsize=64)(self._settings_among)

    def equip(self, task: Task, index: int, row: Cells, line: BatchLine | None) -> Task:
        """Add to the task of row `index` its tools, their check, and the arm that it continues."""
        messages = task.prompt.messages
        for message in messages:
            if "name" in message and message["role"] != "tool":
                self._note("A message's \"name\" is not sent. Put it in the message's text")
        if len(messages) > 2 and (arm := arm_of_last_turn(messages)) in self._arms:
            if self._row_of_id.setdefault(task.id, index) != index:
                raise InputError(
                    f'the id "{task.id}" is already used. Give each row its own, as with '
                    "id || '/' || effort AS id."
                )
            task = task._replace(arms=frozenset([arm]))
        own = line.tools if line else self.own(row)
        if tools := self._offered(own) if own or self._section.tool_choice else self.shared:
            offering = task.prompt._replace(tools=tools.offered)
            task = task._replace(prompt=offering, check=partial(tools.judge_text, task.check))
        elif not (tools := self._in_fields):
            return task
        objection = None
        if self._check:
            objection = partial(objection_to_calls, self._check, text_of(messages[-1]), row)
        return task._replace(check_calls=partial(tools.judge_calls, objection))

    def _offered(self, own: dict[str, Any]) -> Toolset | None:
        if not own and self.shared:
            return self.shared
        declared = own.get("tools", own.get("functions", self._declared))
        choice = own.get("tool_choice", self._section.tool_choice)
        return toolset(declared, choice, own.get("parallel_tool_calls"))

    def own(self, row: Cells) -> dict[str, Any]:
        """Read the row's own tools, and its choices about them."""
        own = {}
        for name, column in self._columns(tuple(row)):
            if (cell := row[column]) is None or cell == "":
                continue
            try:
                value = from_cell(cell, column) if name in _TOOL_COLUMNS else cell
            except InputError as error:
                raise InputError(f"{error} If it is data, set tools_from_row = false.") from None
            if name in _SETTINGS:
                self._note(f'The column "{column}" is not sent. Set it in a model\'s fields')
            elif name in ("tools", "functions") and not _are_tools(value):
                self._note(f'The column "{column}" holds no function tools, so it is not sent')
            else:
                own[name] = value
        return own

    def _settings_among(self, columns: tuple[str, ...]) -> list[tuple[str, str]]:
        # Beside a template, a column such as `temperature` is far likelier to be data.
        names = _TOOL_COLUMNS * self._section.tools_from_row + _SETTINGS * (self._printed is None)
        spelled, printed = spellings(columns), self._printed or ()
        return [
            (name, spelled[name])
            for name in names
            if name in spelled and name not in printed and spelled[name] not in printed
        ]

    def _note(self, warning: str) -> None:
        """Warn, once for the whole job."""
        if warning not in self._noted:
            self._noted.add(warning)
            logging.getLogger(__name__).warning("%s.", warning)


def _are_tools(value: Any) -> bool:
    """Whether a cell is meant as tools, rightly written or not, and is no list of hammers."""
    if isinstance(value, list):
        return not value or any(isinstance(each, dict) for each in value)
    return isinstance(value, dict)


def _in_fields(models: Sequence[Model]) -> Toolset | None:
    functions: dict[str, Any] = {}
    with suppress(InputError):  # They are sent as they are, so their faults are the provider's.
        for model in models:
            for fields in (model.fields, *model.effort_fields.values()):
                for tool in filter(is_function, listed(fields.get("tools"))):
                    functions[str(tool.get("function", tool).get("name"))] = tool
        return toolset(list(functions.values()))
    return None

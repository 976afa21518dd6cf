"""Turning the arguments of `run_prompts` into a manifest."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from effortlab.api.frames import ModelLike, SchemaLike, as_check, as_inputs, as_table
from effortlab.api.runs import RunOptions, refuse_unknown
from effortlab.project import Project
from effortlab_harness import InMemory, Input
from effortlab_harness.studies.prompts import UserCheck, tools_as_json

MOST_SHARED_ROWS = 100
"""A call with more rows has a run to itself."""
_BATCH_COLUMNS = {"custom_id", "request"}
_OF_ONE_CALL = ("limit", "sample", "detach", "redo_invalid")
"""Settings that would mean something else for the rows of several calls together."""


class PromptSettings(RunOptions, total=False):
    """The keywords of `run_prompts`, `run_prompts_async` and `stream_answers`."""

    name: str | None
    template: str | None
    schema: SchemaLike | None
    tools: Sequence[SchemaLike] | Path | None
    tool_choice: str | None
    system: str | Mapping[str, str] | None
    examples: Any
    attachments: str | Sequence[str]
    attachment_folders: Sequence[str | Path]
    id_column: str | None
    encoding: str | None
    generations: int
    budget_usd: float | None
    reasks: int
    feedback: bool
    cascade: Mapping[str, Any] | None


@dataclass(frozen=True, slots=True)
class Question:
    """One call's rows, and all that says how they are asked."""

    given: Any
    """The rows in their own library, in which the answers go back."""
    models: list[ModelLike]
    store: str | Path
    settings: PromptSettings
    inputs: dict[str, Input]
    check: UserCheck | None

    @classmethod
    def of(
        cls,
        prompts: Any,
        models: ModelLike | Sequence[ModelLike],
        store: str | Path,
        settings: PromptSettings,
    ) -> "Question":
        refuse_unknown(settings, PromptSettings.__optional_keys__)
        given = as_table(prompts)
        check, schema = as_check(settings.get("check"), settings.get("schema"))
        files = {key: settings.get(key) for key in ("examples", "template")}
        if tools := settings.get("tools"):
            files["tools"] = tools if isinstance(tools, Path) else tools_as_json(tools)
        inputs, _ = as_inputs({"file": given, **files, "schema": schema})
        listed = [models] if isinstance(models, str | Mapping) else list(models)
        return cls(given, listed, store, settings, inputs, check)

    @property
    def rows(self) -> pa.Table | None:
        """The rows, unless they are in a file."""
        file = self.inputs["file"]
        return file.content if isinstance(file, InMemory) else None

    def with_rows(self, rows: pa.Table) -> "Question":
        return replace(self, given=rows, inputs=self.inputs | as_inputs({"file": rows})[0])

    def project(self) -> Project:
        rehearse = self.settings.get("rehearse", False)
        return Project(self.manifest(), self.store, rehearse, check=self.check)

    def manifest(self) -> dict[str, Any]:
        settings, section = self.settings, self._section()
        whom = list(map(_who, self.models))
        # Stored runs are named by this hash, so what goes into it stays as it is.
        asked = [as_inputs(self.inputs)[1], section, whom, self.check and self.check.sha256]
        # An empty table asks for a cascade with every default.
        if (cascade := settings.get("cascade")) is not None:
            asked.append(dict(sorted(cascade.items())))
        hashed = hashlib.sha256(orjson.dumps(asked, default=str)).hexdigest()[:8]
        return {
            "name": settings.get("name") or f"prompts-{hashed}",
            "budget_usd": settings.get("budget_usd"),
            "prompts": section | self.inputs | {"encoding": settings.get("encoding")},
            "reasks": settings.get("reasks", 1),
            "models": self.models,
            "cascade": cascade,
        }

    def likeness(self) -> Hashable | None:
        """Give a value that is equal for the calls whose rows may be asked in one run."""
        rows, settings, check = self.rows, self.settings, self.check
        if (
            rows is None
            or len(rows) > MOST_SHARED_ROWS
            or any(map(settings.get, _OF_ONE_CALL))
            or settings.get("cascade") is not None
            # Equal prompts are bought apart in these, so a neighbour could change what is bought.
            or _BATCH_COLUMNS.intersection(rows.column_names)
            or (check and "row" in check.takes)
        ):
            return None
        others = {key: value for key, value in self.inputs.items() if key != "file"}
        plain = {k: v for k, v in settings.items() if k not in others and k != "check"}
        described = orjson.dumps([plain, self.models, as_inputs(others)[1]], default=str)
        return Path(self.store).absolute(), described, check, rows.schema.remove_metadata()

    def _section(self) -> dict[str, Any]:
        settings, attachments = self.settings, self.settings.get("attachments", ())
        return {
            "system": settings.get("system"),
            "id_column": settings.get("id_column"),
            "generations": settings.get("generations", 1),
            "feedback": settings.get("feedback", False),
            "attachments": [attachments] if isinstance(attachments, str) else list(attachments),
            "attachment_folders": list(settings.get("attachment_folders", (".",))),
        } | ({"tool_choice": choice} if (choice := settings.get("tool_choice")) else {})


def _who(model: ModelLike) -> object:
    """Say which model this is, without its limits: raising one must not start another run."""
    if isinstance(model, str):
        return model
    return [model.get(key) for key in ("name", "provider", "model", "efforts")]

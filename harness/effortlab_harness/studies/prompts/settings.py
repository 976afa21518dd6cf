"""`[prompts]`: a file of questions, and what a usable reply looks like."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PrivateAttr, ValidationInfo, model_validator

from effortlab_harness.manifest.section import InputLocation, Location, Reference, Section
from effortlab_harness.source import known_encoding


class Prompts(Section):
    file: InputLocation | None = Field(
        default=None,
        description="The rows: JSON Lines, a Batch request file, or a CSV, Parquet or Excel table. "
        "Or a folder or glob of such tables, or of documents, each of which is one row.",
    )
    sql: str | None = Field(
        default=None,
        min_length=1,
        description="In place of `file`: a DuckDB query over files, or over the store's views.",
    )
    partial_input: bool = Field(
        default=False,
        description="Set to true to let `sql` read a run that is not finished. Prompts that its "
        "later answers change are bought again.",
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = Field(
        default=None,
        description="The code page of `file` and `examples` where they are not UTF-8 or UTF-16, "
        "such as `cp1252`.",
    )
    template: InputLocation | None = Field(
        default=None,
        description="A Jinja file that turns each row into a prompt. Without it, each row needs "
        "`prompt` or `messages`.",
    )
    templates: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], InputLocation] = Field(
        default={},
        description="In place of `template`: several, by name, each asked of every row. The first "
        "is the baseline.",
    )
    system: str | dict[str, str] | None = Field(
        default=None,
        description="A system message, put before each prompt that has none of its own. It may "
        "name columns, as a template does. A table gives one to each of `templates` that it names.",
    )
    system_from_row: bool = Field(
        default=True,
        description="Set to false to send `system` as it is written, and to ignore a "
        "`system_prompt` column.",
    )
    examples: dict[str, InputLocation] | InputLocation | None = Field(
        default=None,
        description="Worked examples to put before each prompt: a table like `file`, with an "
        "`answer` column. As with `system`, each of `templates` may have its own.",
    )
    attachments: tuple[str, ...] = Field(
        default=(), description="Columns that hold images or PDFs, as paths or as bytes."
    )
    attachment_folders: tuple[Location, ...] = Field(
        default=(), description="Folders that attachments may come from, besides that of `file`."
    )
    id_column: str | None = Field(
        default=None,
        description="The column that names each row. By default `id`, or else the row's number.",
    )
    # The attribute has another name because pydantic's models already have a `schema`.
    reply_schema: InputLocation | None = Field(
        default=None,
        alias="schema",
        description="A JSON Schema file, or a pydantic model as `file.py:Class`. It is sent with "
        "each request, and each reply is checked against it. Without it, any finished, non-empty "
        "text is valid.",
    )
    send_schema: bool = Field(
        default=True,
        description="Set to false to check replies against the schema without sending it, for a "
        "server that has no structured output.",
    )
    tools: InputLocation | None = Field(
        default=None,
        description="A JSON file of function tools, in OpenAI's shape or MCP's. They are offered "
        "with each row that has no `tools` of its own.",
    )
    tool_choice: str | None = Field(
        default=None,
        description="`auto` (as when left out), `required`, `none`, or the one tool to call.",
    )
    tools_from_row: bool = Field(
        default=True, description="Set to false to ignore `tools` and `tool_choice` columns."
    )
    check: Reference | None = Field(
        default=None,
        description="Your own check of each reply, as `file.py:function`.",
    )
    feedback: bool = Field(
        default=False, description="Whether a re-ask shows the model its reply and what was wrong."
    )
    generations: int = Field(
        default=1, ge=1, le=1000, description="How many separate answers to buy for each prompt."
    )

    _folder: Path = PrivateAttr(Path())

    @model_validator(mode="after")
    def _keys_fit(self, info: ValidationInfo) -> Self:
        if (self.file is None) == (self.sql is None):
            raise ValueError("give either file or sql, and not both")
        if self.template and self.templates:
            raise ValueError("give either template or templates, and not both")
        for key, given in (("system", self.system), ("examples", self.examples)):
            for name in given.keys() - self.templates.keys() if isinstance(given, dict) else ():
                raise ValueError(
                    f'{key} has "{name}", which is not one of templates. Name it there; several '
                    "names may share one template file"
                )
        self._folder = (info.context or {}).get("folder", self._folder)
        return self

    @property
    def folder(self) -> Path:
        """The manifest's own, where the paths in a query or a cell may start."""
        return self._folder

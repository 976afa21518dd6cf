"""`[prompts]`: a file of questions, and what a usable reply looks like."""

from typing import Annotated

from pydantic import AfterValidator, Field

from effortlab_harness.manifest.section import Location, Reference, Section
from effortlab_harness.source import known_encoding


class Prompts(Section):
    file: Location = Field(
        description="The prompts: JSON Lines, an OpenAI Batch request file, or a CSV, Parquet or "
        "Excel table."
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] | None = Field(
        default=None,
        description="The encoding of `file`, such as `cp1250`. UTF-8, UTF-16 and "
        "Windows-1252 need none.",
    )
    template: Location | None = Field(
        default=None,
        description="A Jinja file that turns each row into a prompt. Without it, each row needs "
        "`prompt` or `messages`.",
    )
    system: str | None = Field(
        default=None,
        description="A system message, put before each prompt that has none of its own.",
    )
    id_column: str | None = Field(
        default=None,
        description="The column that names each row. By default `id`, or else the row's number.",
    )
    # The attribute has another name because pydantic's models already have a `schema`.
    reply_schema: Location | None = Field(
        default=None,
        alias="schema",
        description="A JSON Schema file. It is sent with each request, and each reply is checked "
        "against it. Without it, any finished, non-empty text is valid.",
    )
    send_schema: bool = Field(
        default=True,
        description="Set to false to check replies against the schema without sending it, for a "
        "server that has no structured output.",
    )
    check: Reference | None = Field(
        default=None,
        description="Your own check of each reply, as `file.py:function`.",
    )
    generations: int = Field(
        default=1, ge=1, le=1000, description="How many separate answers to buy for each prompt."
    )

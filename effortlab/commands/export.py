"""`effortlab export`: writing a run's answers to a file."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, ManifestArgument, RehearseOption, StoreOption
from effortlab_harness.errors import InputError


class Format(StrEnum):
    parquet = "parquet"
    csv = "csv"
    jsonl = "jsonl"
    xlsx = "xlsx"
    openai_batch = "openai-batch"


def export(
    manifest: ManifestArgument,
    out: Annotated[
        Path | None,
        typer.Option(help="A .parquet, .csv, .jsonl or .xlsx file. By default, stdout."),
    ] = None,
    form: Annotated[
        Format | None,
        typer.Option(
            "--format",
            help="By default, the suffix of --out, or jsonl. openai-batch gives the result "
            "lines of OpenAI's Batch API.",
        ),
    ] = None,
    answers_only: Annotated[
        bool, typer.Option("--answers-only", help="Leave out the input rows and schema's fields.")
    ] = False,
    details: Annotated[
        bool, typer.Option("--details", help="Add reasoning, tokens, dollars and seconds.")
    ] = False,
    wide: Annotated[
        bool, typer.Option("--wide", help="One row for each input row, with columns for each arm.")
    ] = False,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a run's answers beside their input rows, with the schema's fields as columns."""
    from effortlab.output.export.files import WRITERS, write_file, write_stream
    from effortlab.output.export.openai_batch import ATTEMPT_COLUMNS
    from effortlab.project import Project

    chosen = form or (out.suffix.lower().removeprefix(".") if out else Format.jsonl)
    if chosen not in WRITERS:
        raise InputError(f"{out}: name a .parquet, .csv, .jsonl or .xlsx file, or give --format.")
    if chosen in (Format.parquet, Format.xlsx) and not out:
        raise InputError(f"{chosen} is not text. Name a file with --out.")
    as_lines = chosen == Format.openai_batch
    if as_lines and (details or wide):
        raise InputError("openai-batch has one fixed shape. Leave out --details and --wide.")
    project = Project(manifest, store, rehearse)
    rows = None if answers_only else project.design.input_rows()
    prompts = project.manifest.prompts
    needed = [manifest, project.store, prompts and prompts.file, *((rows and rows.files()) or ())]
    if (
        out
        and out.exists()
        and any(isinstance(p, Path) and p.exists() and p.samefile(out) for p in needed)
    ):
        raise InputError(f"{out}: the run needs this file. Choose another --out.")
    with project.answer_table(
        inputs=not answers_only,
        details=details,
        wide=wide,
        attempt_columns=ATTEMPT_COLUMNS * as_lines,
    ) as table:
        if out:
            write_file(table, out, chosen)
        else:
            write_stream(table, sys.stdout.buffer, chosen)
    counts = ", ".join(f"{count:,} {state}" for state, count in table.states.items())
    size = f"{len(table.rows):,} rows"
    label = " (simulated)" if table.simulated else ""
    print(f"Wrote {size}{f' to {out}' if out else ''}. Answers: {counts}{label}.", file=sys.stderr)

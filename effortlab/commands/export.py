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


def export(
    manifest: ManifestArgument,
    out: Annotated[
        Path | None, typer.Option(help="A .parquet, .csv or .jsonl file. By default, stdout.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, the suffix of --out, or jsonl.")
    ] = None,
    answers_only: Annotated[
        bool, typer.Option("--answers-only", help="Leave out the input rows and schema's fields.")
    ] = False,
    rehearse: RehearseOption = False,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a run's answers beside their input rows, with the schema's fields as columns."""
    from effortlab.exporting.files import WRITERS, write_file
    from effortlab.exporting.table import answer_table
    from effortlab.stores import find_store
    from effortlab_harness.studies.manifest import load_manifest
    from effortlab_harness.studies.prompts.job import PromptsJob

    chosen = form or (out.suffix.lower().removeprefix(".") if out else Format.jsonl)
    if chosen not in WRITERS:
        raise InputError(f"{out}: name a .parquet, .csv or .jsonl file, or give --format.")
    if chosen == Format.parquet and not out:
        raise InputError("Parquet is not text. Name a file with --out.")
    loaded = load_manifest(manifest)
    prompts = loaded.prompts
    store = find_store(loaded, store, rehearse)
    needed = [manifest, store, *([prompts.file] if prompts else [])]
    if out and out.exists() and any(path.exists() and path.samefile(out) for path in needed):
        raise InputError(f"{out}: the run needs this file. Choose another --out.")
    job = PromptsJob(prompts) if prompts and not answers_only else None
    with answer_table(store, loaded.name, job) as table:
        if out:
            write_file(table, out, chosen)
        else:
            WRITERS[chosen](table, sys.stdout.buffer)
    counts = ", ".join(f"{count:,} {state}" for state, count in table.states.items())
    label = " (simulated)" if table.simulated else ""
    print(f"Wrote {counts}{label}" + (f" to {out}." if out else "."), file=sys.stderr)

"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("cache.duckdb")

StoreOption = Annotated[Path, typer.Option("--store", help="The DuckDB file of answers.")]
ManifestArgument = Annotated[Path, typer.Argument(help="The run's TOML manifest.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
RehearseOption = Annotated[bool, typer.Option("--rehearse", help="Use the rehearsal's store.")]

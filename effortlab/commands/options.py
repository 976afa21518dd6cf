"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = Path("cache.duckdb")


def _as_named(context: typer.Context, store: Path) -> Path:
    """Make a typed `--store cache.duckdb` mean this folder's. The default may be elsewhere."""
    source = context.get_parameter_source("store")
    named = store == DEFAULT_STORE and source is not None and source.name != "DEFAULT"
    return store.absolute() if named else store


StoreOption = Annotated[
    Path, typer.Option("--store", help="The DuckDB file of answers.", callback=_as_named)
]
ManifestArgument = Annotated[Path, typer.Argument(help="The run's TOML manifest.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
RehearseOption = Annotated[bool, typer.Option("--rehearse", help="Use the rehearsal's store.")]

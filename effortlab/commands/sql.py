"""`effortlab sql`: querying the store."""

from enum import StrEnum
from typing import Annotated

import typer

from effortlab.commands.options import DEFAULT_STORE, RehearseOption, StoreOption


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def sql(
    query: Annotated[str, typer.Argument(help="One SELECT over the store's views.")],
    store: StoreOption = DEFAULT_STORE,
    format: Annotated[Format, typer.Option(help="json is one array of objects.")] = Format.table,
    rehearse: RehearseOption = False,
) -> None:
    """Query the store, read-only, during a run too."""
    import sys

    from effortlab.output.sql import write_result
    from effortlab.stores import store_at

    write_result(store_at(store, rehearse), query, format.value, sys.stdout)

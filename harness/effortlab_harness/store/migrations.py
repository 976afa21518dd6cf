"""What the rows of an older store need to be read as today's.

One step serves the database, which is updated at its next fold, and also the journal's records
and a database that cannot be written, which are converted as they are read. No step may set a
`key`: that would buy answers again.
"""

from typing import NamedTuple


class Migration(NamedTuple):
    """Sets one column in the rows that an older format wrote."""

    format: int
    """The first format whose rows do not need it."""
    name: str
    table: str
    column: str
    value: str
    """SQL over the row, as the steps before it left it."""


MIGRATIONS = (
    Migration(2, "requests have a variant", "wanted", "variant", "'default'"),
    Migration(2, "withdrawals have a variant", "withdrawn", "variant", "'default'"),
)
FORMAT = 3


def migrations_since(format: int) -> list[Migration]:
    return [step for step in MIGRATIONS if step.format > format]

"""Questions that several parts of the program ask of a store, each written once."""

from dataclasses import dataclass
from typing import Any

from effortlab_harness.store.database import Connection

Record = dict[str, Any]


def records(con: Connection, query: str, values: object = None) -> list[Record]:
    """A query's rows, each as a dict by column name."""
    result = con.execute(query, values)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


@dataclass(frozen=True, slots=True)
class Spend:
    """What a run has paid, and what it may still be billed."""

    cost_usd: dict[str, float]
    """By model. One with no price, or with nothing bought, is absent."""
    unconfirmed_usd: float


def spend(con: Connection, run: str) -> Spend:
    query = "SELECT model, cost_usd, unconfirmed_usd FROM spend WHERE run = ?"
    rows = con.execute(query, [run]).fetchall()
    return Spend(
        {model: cost for model, cost, _ in rows if cost is not None},
        sum((unconfirmed for *_, unconfirmed in rows), 0.0),
    )

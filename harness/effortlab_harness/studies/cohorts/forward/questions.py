"""A morning's questions, stored before any is sent, so that every arm reads the same bytes."""

import math
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

import pyarrow as pa

from effortlab_harness.job import Snapshot
from effortlab_harness.store.database import Connection
from effortlab_harness.studies.cohorts.inputs import Inputs
from effortlab_harness.studies.cohorts.settings import CohortStudy

_SCHEMA = pa.schema(
    {
        "formation_date": pa.date32(),
        "opens_at": pa.timestamp("us"),
        "condition": pa.string(),
        "chunk": pa.int32(),
        "assets": pa.list_(pa.string()),
        "packets": pa.string(),
    }
)


class Question(NamedTuple):
    """One chunk of one morning's stocks, with the packets that every arm is shown."""

    formation_date: date
    opens_at: datetime
    condition: str
    chunk: int
    assets: list[str]
    """Empty if no run came before the open."""
    packets: str

    @property
    def id(self) -> str:
        return f"{self.formation_date}/{self.condition}/{self.chunk}"


def asked(study: CohortStudy, inputs: Inputs, opens_at: datetime) -> Iterator[Question]:
    [formation] = inputs.formations
    for condition in study.conditions:
        for chunk, tickers in enumerate(formation.chunks, start=1):
            assets = [inputs.universe.assets[ticker] for ticker in tickers]
            packets = "\n".join(inputs.packets[condition].lines(formation, tickers))
            yield Question(formation.day, opens_at, condition, chunk, assets, packets)


def unasked(study: CohortStudy, day: date, opens_at: datetime) -> Iterator[Question]:
    """List a missed session's tasks. What was known that morning can no longer be told."""
    for condition in study.conditions:
        for chunk in range(1, math.ceil(study.active / study.chunk_size) + 1):
            yield Question(day, opens_at, condition, chunk, [], "")


def stored(con: Connection, run: str, days: Sequence[date]) -> list[Question]:
    rows = con.execute(
        f"SELECT {', '.join(Question._fields)} FROM questions "
        "WHERE run = ? AND list_contains(?::DATE[], formation_date)",
        [run, list(days)],
    ).fetchall()
    return [Question(day, opens_at.replace(tzinfo=UTC), *rest) for day, opens_at, *rest in rows]


def snapshot(questions: Sequence[Question]) -> Snapshot:
    """Store one date's questions."""
    rows = pa.Table.from_pylist([question._asdict() for question in questions], _SCHEMA)
    return Snapshot("questions", questions[0].formation_date.isoformat(), rows)

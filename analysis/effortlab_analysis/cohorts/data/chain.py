"""Which tasks of a forward run count, judged from the store's views and its hash chain alone.

This shares no code with the harness that made the chain. docs/forward.md defines both hashes.
"""

import hashlib
import json
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import duckdb
import pandas as pd

from effortlab_analysis.errors import AnalysisError

STANDINGS = ("edited", "missed", "pending", "forward")
"""Worst first. Only `forward` counts."""
_GENESIS = "0" * 64
_EPOCH = datetime(1970, 1, 1)
_TASK_COLUMNS = [
    *("formation_date", "condition", "id", "model", "effort", "standing"),
    *("opens_at", "stored_at", "sealed_at"),
]

Identity = tuple[str, str, str]


class _Link(NamedTuple):
    number: int
    id: str
    model: str
    effort: str
    state: str
    sealed_at: datetime
    content: str
    previous: str
    link: str


class _Answer(NamedTuple):
    state: str
    key: str
    labels: str
    received_at: datetime | None
    text: str | None


@dataclass(frozen=True, slots=True)
class Chain:
    """A forward run's hash chain, checked again, and the standing that it gives each task."""

    links: pd.DataFrame
    """The view `seals` in order, with `vouched`: whether an unbroken line leads to the head."""
    tasks: pd.DataFrame
    """Each task's `standing`, and when it was due, stored and sealed, in UTC."""
    broken_at: int | None
    """The number of the last link that does not follow from the one before."""

    @property
    def head(self) -> str | None:
        return str(self.links["link"].iloc[-1]) if len(self.links) else None

    @property
    def intact(self) -> bool:
        return self.broken_at is None and not (self.tasks["standing"] == "edited").any()

    def extends(self, head: str) -> bool:
        """Whether all that a head published earlier had sealed is still there, unchanged."""
        return self.intact and head.strip().lower() in set(self.links["link"])


def require_forward(con: duckdb.DuckDBPyConnection, run: str) -> None:
    """Refuse a run that is not a forward run."""
    found = con.execute("SELECT facts FROM runs WHERE run = ?", [run]).fetchone()
    if not found or "forward" not in json.loads(found[0]):
        raise AnalysisError(f'"{run}" is no forward run. Only a cohort study with no `end` is one.')


def read_chain(con: duckdb.DuckDBPyConnection, run: str) -> Chain:
    """Hash a forward run's record again, and judge which of its tasks count."""
    require_forward(con, run)

    def rows(columns: str, view: str) -> list[Any]:
        return con.execute(
            f"SELECT {columns} FROM {view} WHERE run = ? ORDER BY ALL", [run]
        ).fetchall()

    links = [_Link(*row) for row in rows(", ".join(_Link._fields), "seals")]
    broken = _last_break(links)
    # The head vouches for nothing before a break: an earlier link may have been forged to fit.
    vouched = [broken is None or place > broken for place in range(len(links))]
    seals: dict[Identity, tuple[_Link, bool]] = {}
    for link, sound in zip(links, vouched, strict=True):
        earlier = seals.get((link.id, link.model, link.effort))
        replaces = earlier is None or earlier[0].state == "rejected"
        seals[link.id, link.model, link.effort] = link, sound and replaces

    names: dict[tuple[str, int], list[str]] = defaultdict(list)
    for day, chunk, asset, ticker in rows("formation_date, chunk, asset, ticker", "members"):
        names[str(day), chunk].append(f"{asset}={ticker}")
    answers: dict[Identity, list[_Answer]] = defaultdict(list)
    for row in rows("id, model, effort, " + ", ".join(_Answer._fields), "answers"):
        answers[row[:3]].append(_Answer(*row[3:]))

    tasks = []
    for identity in sorted({*answers, *seals}):
        day, condition, chunk = identity[0].split("/")
        seal, sound = seals.get(identity, (None, True))
        standing, opens_at, stored_at = "edited", None, None
        if len(answers[identity]) == 1:
            [answer] = answers[identity]
            opens = json.loads(answer.labels)["opens_at"]
            opens_at, stored_at = datetime.fromisoformat(opens[:-1]), answer.received_at
            if sound:
                standing = _standing(answer, seal, " ".join(names[day, int(chunk)]), opens_at)
        times = opens_at, stored_at, seal and seal.sealed_at
        tasks.append((day, condition, *identity, standing, *times))
    dated = dict.fromkeys(["formation_date", *_TASK_COLUMNS[-3:]], "datetime64[us]")
    return Chain(
        pd.DataFrame(links, columns=list(_Link._fields)).assign(vouched=vouched),
        pd.DataFrame(tasks, columns=_TASK_COLUMNS).astype(dated),
        None if broken is None else links[broken].number,
    )


def _last_break(links: list[_Link]) -> int | None:
    previous, broken = _GENESIS, None
    for place, link in enumerate(links):
        sealed = link.id, link.model, link.effort, link.state, link.sealed_at, link.content
        if link.previous != previous or link.link != _sha256(previous, *sealed):
            broken = place
        previous = link.link
    return broken


def _standing(answer: _Answer, seal: _Link | None, names: str, opens_at: datetime) -> str:
    if seal is None or (seal.state == "rejected" and answer.state != "rejected"):
        return "missed" if answer.state == "missed" else "pending"
    # A refusal holds no view of the market, so its time does not matter.
    stored_at = None if answer.state == "rejected" else answer.received_at
    content = _sha256(answer.key, answer.labels, stored_at, names, answer.text)
    if (answer.state, content) != (seal.state, seal.content):
        return "edited"
    in_time = answer.state == "rejected" or (stored_at is not None and stored_at < opens_at)
    return "forward" if in_time else "missed"


def _sha256(*lines: str | datetime | None) -> str:
    spelt = [
        str((line - _EPOCH) // timedelta(microseconds=1)) if isinstance(line, datetime) else line
        for line in lines
    ]
    return hashlib.sha256("\n".join(line or "" for line in spelt).encode()).hexdigest()

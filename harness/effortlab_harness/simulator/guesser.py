"""A simulated model that meets the probes with no memory: it has only habits and luck."""

import random
import re
from typing import Literal

import orjson

from effortlab_harness.simulator.question import Json, Question

_RECORD = re.compile(r'^\{"id":\d+,"(?:ticker|articles)":.*\}$', re.MULTILINE)
_WEEKLY_RISE_PERCENT = 0.2


def read_probe(question: Question) -> tuple[Literal["recall", "unmask"], list[Json]] | None:
    """Which probe this is, and its records."""
    try:
        records = [orjson.loads(line) for line in _RECORD.findall(question.user)]
    except orjson.JSONDecodeError:
        return None
    asked = question.user + str(question.schema)
    if records and all("ticker" in r for r in records) and "return_percent" in asked:
        return "recall", records
    if records and all("articles" in r for r in records) and "company" in asked:
        return "unmask", records
    return None


def guess(question: Question, rng: random.Random) -> str | None:
    """Answer a probe by chance, or return None if this is no probe."""
    if (probe := read_probe(question)) is None:
        return None
    kind, records = probe
    if kind == "recall":
        return reply(records, [guessed_return(question, r, rng) for r in records])
    return reply(records, [guessed_company() for _ in records])


def guessed_return(question: Question, record: Json, rng: random.Random) -> Json:
    """Guess a return: it knows that markets rise, and likes some names whatever the date."""
    liking = random.Random(f"{question.model} {record['ticker']}").gauss()
    return {"return_percent": round(_WEEKLY_RISE_PERCENT + liking + rng.gauss(), 2)}


def guessed_company() -> Json:
    return {"company": "Simulated Holdings", "ticker": ""}


def reply(records: list[Json], answers: list[Json]) -> str:
    items = [{"id": record["id"], **each} for record, each in zip(records, answers, strict=True)]
    return orjson.dumps({"items": items}).decode()

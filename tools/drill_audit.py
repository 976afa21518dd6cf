"""The drill's verdict: the store, held against the simulator's ledger, reply by reply."""

import bisect
import json
import math
import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from effortlab_harness.simulator.ledger import Charge, Ledger
from effortlab_harness.simulator.plain import fingerprint
from effortlab_harness.simulator.question import Question
from effortlab_harness.store.reader import connect

EFFORTS = ("low", "high")
SCHEMA = {
    "type": "object",
    "properties": {"prompt": {"type": "string"}, "arm": {"type": "string"}},
    "required": ["prompt", "arm"],
    "additionalProperties": False,
}
INPUT_PRICE, OUTPUT_PRICE = 1, 2
_USABLE = (None, "fenced", "prose", "cut_after_ending", "error_after_ending")
"""After any other mishap, asking again is right."""
_UNDELIVERED = ("dropped", "garbage", "stream_cut", "stream_error", "late_error", "timeout")
_REPLY_ID = "regexp_extract(body, '[0-9a-f]{32}-[0-9]+')"


@dataclass(frozen=True, slots=True)
class Findings:
    requests: int
    kills: int
    batches: int
    billed_live: int
    billed_in_batches: int
    billed_after_last_kill: int
    refused_calls: int
    spoiled_replies: int
    billed_usd: float
    booked_usd: float
    unconfirmed_usd: float
    lost_in_flight: int
    """Live replies that were billed but on their way when the run was killed."""
    faults: dict[str, int]
    """Every count must be 0."""
    hang_ups: int = 0
    capped_runs: int = 0
    kills_while: dict[str, int] = field(default_factory=dict)
    trials: dict[str, int] = field(default_factory=dict)


def prompt_of(task_id: str) -> str:
    return f"What is the answer to question {task_id}? " + "Take your time over it. " * 20


def answer(question: Question, rng: random.Random) -> str:
    """A reply that names the request it belongs to."""
    arm = f"{question.model} {question.effort}"
    return json.dumps({"prompt": fingerprint(question.user), "arm": arm})


def due_usd(charge: Charge) -> float:
    usd = (INPUT_PRICE * charge.input_tokens + OUTPUT_PRICE * charge.output_tokens) / 1e6
    return usd / 2 if charge.batch else usd


def audit(
    store: Path,
    ledger: Ledger,
    requests: int,
    kill_marks: Sequence[int],
    concurrency: int,
    gentle: Collection[int] = (),
) -> Findings:
    """`kill_marks` holds the number of charges made up to the end of each process but the last.

    The processes whose numbers are in `gentle` were not killed, and may lose nothing.
    """
    with connect(store) as con:
        answers = con.execute("SELECT id, model, effort, text FROM answers").fetchall()
        receipts = con.execute(
            f"SELECT {_REPLY_ID}, input_tokens, output_tokens, cost_usd FROM attempts "
            "WHERE output_tokens IS NOT NULL OR outcome = 'answered'"
        ).fetchall()
        kept = {name for (name,) in con.execute(f"SELECT {_REPLY_ID} FROM attempts").fetchall()}
        [(booked_usd, unconfirmed_usd, still_open, still_out)] = con.execute(
            "SELECT coalesce(sum(cost_usd), 0), coalesce(sum(unconfirmed_usd), 0), "
            "(SELECT count(*) FROM open_batches), (SELECT count(*) FROM open_handoffs) FROM spend"
        ).fetchall()
    billed_usd = math.fsum(map(due_usd, ledger.charges))
    model_ids = {charge.provider: charge.model for charge in ledger.charges}
    answered = [row for row in answers if row[3] is not None]
    misfiled = sum(
        json.loads(text)
        != {"prompt": fingerprint(prompt_of(task_id)), "arm": f"{model_ids[model]} {effort}"}
        for task_id, model, effort, text in answered
    )
    stored = {reply_id: tuple(figures) for reply_id, *figures in receipts}
    distinct = len({row[:3] for row in answered})
    faults = {
        "unanswered": requests - distinct,
        "answered twice": len(answered) - distinct,
        # Were a request's live and Batch bodies to differ, no repeat below would be seen as one.
        "billed but never asked for": max(0, len({c.request for c in ledger.charges}) - requests),
        "batches left open": still_open,
        "shards, Dask runs or journals left open": still_out,
        "bill above what the budget counted": int(billed_usd > booked_usd + unconfirmed_usd + 1e-9),
        "filed under the wrong id": misfiled,
        "booked twice": len(receipts) - len(stored),
        "booked but never billed": len(stored.keys() - {c.reply_id for c in ledger.charges}),
        "booked with other token counts": 0,
        "booked at another price": 0,
        "Batch replies lost": 0,
        "Batch lines bought again": 0,
        "stored answers bought again": 0,
    }
    settled: dict[str, str] = {}
    in_flight: Counter[tuple[int, str]] = Counter()
    for position, charge in enumerate(ledger.charges):
        is_usable = charge.mishap in _USABLE and charge.flaw in _USABLE
        if charge.request in settled:
            faults[settled[charge.request]] += 1
        if charge.reply_id in stored:
            *counts, cost_usd = stored[charge.reply_id]
            # Such a stream can lose its counts, which are then unknown and never wrong.
            if charge.mishap == "cut_after_ending" and counts == [None, None]:
                faults["booked at another price"] += cost_usd is not None
            elif counts != [charge.input_tokens, charge.output_tokens]:
                faults["booked with other token counts"] += 1
            elif not math.isclose(cost_usd or 0.0, due_usd(charge)):
                faults["booked at another price"] += 1
        elif charge.mishap in _UNDELIVERED:
            continue
        elif charge.mishap == "cut_after_ending" and not is_usable and charge.reply_id in kept:
            continue  # It is stored, with neither an answer nor counts.
        elif charge.batch:
            faults["Batch replies lost"] += 1
        else:
            in_flight[bisect.bisect_right(kill_marks, position), charge.provider] += 1
        if is_usable and charge.batch:
            settled[charge.request] = "Batch lines bought again"
        elif is_usable and charge.reply_id in stored:
            settled[charge.request] = "stored answers bought again"
    faults["live replies lost beyond those in flight"] = sum(
        max(0, lost - (concurrency if life < len(kill_marks) and life not in gentle else 0))
        for (life, _), lost in in_flight.items()
    )
    in_batches = sum(charge.batch is not None for charge in ledger.charges)
    return Findings(
        requests=requests,
        kills=len(kill_marks) - len(gentle),
        batches=len(ledger.batches),
        billed_live=len(ledger.charges) - in_batches,
        billed_in_batches=in_batches,
        billed_after_last_kill=len(ledger.charges) - max(kill_marks, default=0),
        refused_calls=ledger.statuses.total() - ledger.statuses[200],
        spoiled_replies=sum(charge.mishap is not None for charge in ledger.charges),
        billed_usd=round(billed_usd, 4),
        booked_usd=round(booked_usd, 4),
        unconfirmed_usd=round(unconfirmed_usd, 4),
        lost_in_flight=in_flight.total(),
        faults=faults,
    )

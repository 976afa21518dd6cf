"""Comparisons written straight into a store's tables, so that many can be tried quickly."""

import functools
import hashlib
import itertools
import json
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pandas as pd

from effortlab_analysis.compare.data import load_comparison
from effortlab_analysis.compare.study import report_of
from effortlab_harness.store import database
from effortlab_harness.store.schema import define

AT = datetime(2027, 1, 2)
_runs = itertools.count()


@dataclass
class Arm:
    """What a model replies to each question, and its dollars for a million tokens."""

    replies: list
    rate: float | None = 1.0
    attempts: dict = field(default_factory=dict)
    """Columns of `log_attempts`, each with a value for every question or one for all."""


def right_on(truths, right):
    """Replies to questions whose truths are "x" and "y"."""
    return [t if ok else "xy"[t == "x"] for t, ok in zip(truths, right, strict=True)]


def generated(seed, rows=150):
    """Truths, and three arms that err on much the same rows. The better ones are dearer."""
    rng = np.random.default_rng(seed)
    truths, luck = list(rng.choice(["x", "y"], rows)), rng.random(rows)
    shares = np.sort(rng.uniform(0.75, 0.85, 3))
    return truths, {
        name: Arm(right_on(truths, luck < share), rate)
        for name, share, rate in zip(("small", "medium", "large"), shares, (1, 3, 9), strict=True)
    }


@functools.cache
def connection():
    con = database.engine(threads=1)
    define(con)
    return con


def stored(truths, arms, questions=None, columns=None, **settings):
    """Store a run and return its name. `questions` says which one each row asks."""
    run = f"run-{next(_runs)}"
    questions = list(range(len(truths)) if questions is None else questions)
    settings = {"truth": "truth", "scorer": "exact", "margin": 0.05, "race": False} | settings
    inputs = [{"truth": truths[q], **(columns[q] if columns else {})} for q in questions]
    described, wanted, attempts = [], [], []
    for name, arm in arms.items():
        own = hashlib.sha256(repr((arm.replies, arm.rate)).encode()).hexdigest()[:8]
        rates = [{"above": -1, "up_to": 2**62, "input": arm.rate, "output": arm.rate}]
        described.append(
            {"model": name, "effort": "default", "model_id": own, "provider": "", "endpoint": ""}
            | {"control": {}, "rates": None if arm.rate is None else rates}
        )
        keys = [f"{run}-{own}-{q}" for q in range(len(truths))]
        wanted += [(name, n, keys[q]) for n, q in enumerate(questions)]
        cost = np.nan if arm.rate is None else 120e-6 * arm.rate
        taken = {"input_tokens": 100.0, "output_tokens": 20.0, "cost_usd": cost} | arm.attempts
        attempts.append(pd.DataFrame({"key": keys, "model": name, "text": arm.replies, **taken}))
    facts = {"truth": "truth", "cluster": settings.get("cluster"), "growth": 1.25}
    facts["fields"] = {name: own["truth"] for name, own in settings.get("fields", {}).items()}
    revision = {
        "settings": {"prompts": {}, "compare": settings, "models": [{"name": n} for n in arms]},
        "facts": {"compare": facts},
        "arms": described,
        "hashes": {},
    }
    tables = {
        "revisions": pd.DataFrame([{k: json.dumps(v) for k, v in revision.items()}]).assign(
            recorded_at=AT, protocol_version=1, change="first", design="prompts", code_version=""
        ),
        "wanted": pd.DataFrame(wanted, columns=["model", "input_row", "key"]).assign(
            id=lambda t: t["input_row"].astype(str),
            input_digest=lambda t: run + "-" + t["id"],
            effort="default",
            variant="default",
            generation=1,
        ),
        "attempts": (replies := pd.concat(attempts)).assign(
            attempt=replies["key"], outcome="answered", received_at=AT, served_model="simulated"
        ),
        "verdicts": replies[["key"]].assign(attempt=replies["key"], state="valid", decided_at=AT),
    }
    tables = {name: rows.assign(run=run) for name, rows in tables.items()}
    tables["inputs"] = pd.DataFrame(
        {"digest": [f"{run}-{n}" for n in range(len(inputs))], "input": map(json.dumps, inputs)}
    )
    con = connection()
    for name, rows in tables.items():
        con.register("given", rows).execute(f"DELETE FROM log_{name}")
        con.execute(f"INSERT INTO log_{name} BY NAME FROM given")
    return run


def loaded(*given, **settings):
    return load_comparison(connection(), stored(*given, **settings))


def reported(*given, **settings):
    return report_of(loaded(*given, **settings))


def by_arm(report, column):
    return report.arm_scores.set_index("model")[column].to_dict()

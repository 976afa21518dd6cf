"""A finished cohort study, written straight into the store's tables with known skill."""

import json
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from effortlab_harness.store import database
from effortlab_harness.store.schema import define

RUN = "trial"
HISTORY = 70
TASK = ["model", "effort", "condition", "generation", "formation_date", "chunk"]


@dataclass
class Trial:
    """Edit `scores` or `returns`, then call `store()`."""

    skills: dict
    settings: dict
    facts: dict
    members: pd.DataFrame
    returns: pd.DataFrame
    scores: pd.DataFrame
    simulated: bool = True

    def where(self, day=None, **labels):
        """The rows of `scores` with these labels; `day` counts formation dates from 0."""
        if day is not None:
            labels["formation_date"] = self.members["formation_date"].unique()[day]
        return np.all([self.scores[name] == value for name, value in labels.items()], axis=0)

    def store(self, con=None):
        con = con or database.engine()
        define(con)
        arms = [
            {"model": m, "effort": e, "model_id": m, "provider": "", "endpoint": "", "control": {}}
            for m, efforts in self.skills.items()
            for e in efforts
        ]
        revision = {
            "run": RUN,
            "recorded_at": datetime(2025, 1, 6, 22),
            "protocol_version": 1,
            "change": "first",
            "design": "cohorts",
            "simulated": self.simulated,
            "settings": json.dumps({"study": self.settings, "models": []}),
            "hashes": json.dumps({"system": "0" * 64}),
            "inputs": json.dumps({"prices.parquet": "1" * 64}),
            "facts": json.dumps(self.facts),
            "arms": json.dumps(arms),
            "code_version": "0.1.0",
        }
        con.register("revision", pd.DataFrame([revision]))
        con.execute("INSERT INTO log_revisions BY NAME FROM revision")
        for name in ("members", "returns"):
            con.register("part", getattr(self, name).assign(digest=name))
            con.execute(f"INSERT INTO log_{name} BY NAME FROM part")
            con.execute("INSERT INTO log_parts VALUES (?, ?, '', ?, now())", [RUN, name, name])
        con.register("given", self.scores)
        con.execute(ANSWERS)
        return con


ANSWERS = f"""
CREATE TEMP TABLE made AS
SELECT '{RUN}' AS run, model, effort, generation, state, tokens,
       concat_ws('/', condition, formation_date::DATE, chunk) AS id,
       md5(concat_ws('/', model, effort, generation, id)) AS key,
       to_json({{condition: condition, formation_date: formation_date::DATE, chunk: chunk}})
           AS labels,
       to_json({{items: list({{asset: asset, score: score, confidence: confidence,
                              materiality: 0.5, uncertainty: 1 - confidence, abstain: abstain}})}})
           AS text
FROM given GROUP BY model, effort, generation, state, tokens, condition, formation_date, chunk;
INSERT INTO log_wanted BY NAME
SELECT run, id, model, effort, generation, key, labels, 'default' AS variant FROM made;
INSERT INTO log_attempts BY NAME
SELECT key AS attempt, key, run, model, effort, text, 'answered' AS outcome, model AS served_model,
       1000 AS input_tokens, 500 + tokens AS output_tokens, tokens AS reasoning_tokens,
       0.001 + tokens * 1e-6 AS cost_usd
FROM made WHERE state IN ('valid', 'invalid');
INSERT INTO log_verdicts BY NAME
SELECT run, key, key AS attempt, state, now() AS decided_at FROM made WHERE state <> 'pending';
"""


def trial(skills, *, dates=40, names=16, chunk_size=8, audit=(), seed=0, **settings):
    """`skills` maps model to effort to how much of the coming five days' return it sees."""
    settings = {
        "conditions": ["numerical"],
        "legs": 3,
        "widths": [2, 3],
        "bootstrap_draws": 400,
        **settings,
    }
    rng = np.random.default_rng(seed)
    sessions = pd.bdate_range("2023-10-04", periods=HISTORY + dates + 4)
    formation_dates = sessions[HISTORY : HISTORY + dates]
    tickers = np.array([f"T{i}" for i in range(names)])
    assets = np.array([f"A{i:010}" for i in rng.choice(10**10, names, replace=False)])
    day = rng.normal(0, 0.015, (len(sessions), names))
    whole = day + rng.normal(0, 0.005, day.shape)
    returns = pd.DataFrame(
        {
            "date": sessions.repeat(names),
            "ticker": np.tile(tickers, len(sessions)),
            "open_to_close": day.ravel(),
            "close_to_close": whole.ravel(),
            "missing": False,
            "delisted": False,
        }
    )
    members = pd.DataFrame(
        {
            "formation_date": formation_dates.repeat(names),
            "chunk": np.tile(np.arange(names) // chunk_size + 1, dates),
            "asset": np.tile(assets, dates),
            "ticker": np.tile(tickers, dates),
        }
    )
    ahead = sum(day[HISTORY + k : HISTORY + k + dates] for k in range(5)).ravel() / 0.034
    audited = members["formation_date"].isin(formation_dates[list(audit)])
    parts = []
    for model, efforts in skills.items():
        for condition in settings["conditions"]:
            for level, (effort, skill) in enumerate(efforts.items()):
                for generation in (1, 2, 3) if audit else (1,):
                    noise = rng.normal(size=len(members))
                    part = members.assign(
                        model=model,
                        effort=effort,
                        condition=condition,
                        generation=generation,
                        score=np.tanh((skill * ahead + noise) / 2).round(2),
                        confidence=rng.uniform(0.2, 0.9, len(members)).round(1),
                        abstain=False,
                        state="valid",
                        tokens=1000 * level,
                    )
                    parts.append(part if generation == 1 else part[audited])
    facts = {"audit_dates": [f"{date:%Y-%m-%d}" for date in formation_dates[list(audit)]]}
    return Trial(skills, settings, facts, members, returns, pd.concat(parts, ignore_index=True))

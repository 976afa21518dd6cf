"""Rows to label. `dear` is always right, and `cheap` errs on some of the rows that it doubts."""

import json
import re
from collections import Counter

import pandas as pd

import effortlab
from tests.simulated import model, write_manifest

LABELS = ["red", "green", "blue"]
SCHEMA = {
    "type": "object",
    "properties": {"label": {"enum": LABELS}, "sure": {"enum": ["no", "yes"]}},
    "required": ["label", "sure"],
}


def label(number):
    return LABELS[number % 3]


def respond(question, _):
    number, kind = int(re.search(r"Row (\d+)", question.user)[1]), question.model[10:]
    if kind == "cheap" and number % 50 == 1:
        return "I cannot say"
    is_hard = number % 4 == 0
    errs = {"dear": False, "cheap": number % 8 == 0, "lost": number % 7 < 5}[kind]
    return json.dumps({"label": label(number + errs), "sure": "no" if is_hard else "yes"})


class Inbox:
    def __init__(self, simulator, folder):
        self.simulator, self.folder, self.store = simulator, folder, folder / "cache.duckdb"
        (folder / "ask.txt").write_text("Row {{ n }}: which colour?")
        self.write(range(500))

    def write(self, numbers, **columns):
        rows = {"id": numbers, "n": numbers, "truth": list(map(label, numbers))} | columns
        pd.DataFrame(rows).to_csv(self.folder / "rows.csv", index=False)

    def models(self, cheap="cheap", provider="compatible", **settings):
        return [
            model(self.simulator, provider, name=name, model=f"simulated-{name}", **settings)
            | {"price": {"input": price, "output": price}}
            for name, price in [(cheap, 1.0), ("dear", 20.0)]
        ]

    def manifest(self, models=None, top=None, **cascade):
        return write_manifest(
            self.folder,
            models or self.models(),
            prompts={"file": "rows.csv", "template": "ask.txt"},
            schema=SCHEMA,
            cascade={"answer": "label", "confidence": "sure", "agreement": 0.9} | cascade,
            **top or {},
        )

    def run(self, manifest):
        return effortlab.run(manifest, self.store)

    def finals(self, store=None):
        with effortlab.connect(store or self.store) as con:
            return con.sql(
                "SELECT id::INTEGER AS id, state, reply ->> 'label' AS label, answered_by, "
                "cost_usd FROM cascade_answers ORDER BY 1"
            ).df()

    def agreement(self, finals):
        return (finals["label"] == finals["id"].map(label)).mean()

    @property
    def bought(self):
        return Counter(charge.model[10:] for charge in self.simulator.ledger.charges)

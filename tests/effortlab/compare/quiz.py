"""Is a number odd or even? The model `wrong-N` errs on every multiple of N, so scores are known."""

import json
import re

import pandas as pd

import effortlab
from tests.simulated import model, write_manifest

SCHEMA = {
    "type": "object",
    "properties": {"parity": {"type": "string", "enum": ["odd", "even"]}},
    "required": ["parity"],
}


def parity(number):
    return "odd" if number % 2 else "even"


def respond(question, _):
    number = int(re.search(r"Is (\d+)", question.user)[1])
    if "You grade" in question.system:
        # This judge passes every answer about a multiple of 10.
        right = parity(number) in json.loads(question.user)["response"] or number % 10 == 0
        return json.dumps({"reason": "", "grade": int(right)})
    kind, _, every = question.model.removeprefix("simulated-").partition("-")
    fails = (
        "carefully" not in question.user and number % (int(every) if every.isdecimal() else 2) == 0
    )
    if fails and kind == "broken":
        return "I cannot say"
    said = parity(number + fails)
    return json.dumps({"parity": said}) if question.schema else f"**{said.title()}.**"


def table(rows):
    numbers = range(1, rows + 1)
    return pd.DataFrame({"id": numbers, "n": numbers, "Label": map(parity, numbers)})


class Quiz:
    def __init__(self, simulator, folder):
        self.simulator, self.folder, self.store = simulator, folder, folder / "cache.duckdb"
        self.file = folder / "rows.csv"
        (folder / "plain.txt").write_text("Is {{ n }} odd or even?")
        (folder / "careful.txt").write_text("Is {{ n }} odd or even? Think carefully.")
        self.write(table(60))

    def write(self, rows):
        rows.to_csv(self.file, index=False)

    def model(self, name, price=1.0, **settings):
        price = {"input": price, "output": price} if price else None
        own = {"name": name, "model": f"simulated-{name}", "price": price}
        return model(self.simulator, **own | settings)

    def manifest(self, *models, prompts=None, schema=SCHEMA, top=None, **compare):
        prompts = {"file": "rows.csv", **(prompts or {"template": "plain.txt"})}
        compare = {"truth": "label", "answer": "parity" if schema else None} | compare
        models = [self.model(one) if isinstance(one, str) else one for one in models]
        return write_manifest(
            self.folder, models, prompts=prompts, schema=schema, compare=compare, **top or {}
        )

    def run(self, manifest, **flags):
        return effortlab.run(manifest, self.store, **flags)

    def analyze(self, manifest, **options):
        return effortlab.analyze(manifest, self.store, **options)

    def report(self, *models, **settings):
        manifest = self.manifest(*models, **settings)
        self.run(manifest)
        return self.analyze(manifest)

    def sql(self, query):
        with effortlab.connect(self.store) as con:
            return con.execute(query).fetchall()

    @property
    def bought(self):
        return len(self.simulator.ledger.charges)

"""A simulator, a folder and a store. The simulator's ledger is the witness of what was bought."""

from dataclasses import dataclass
from pathlib import Path

from effortlab.project import Project
from effortlab_harness.runner.options import Options
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from tests.simulated import BATCH_PROVIDERS, answers_its_prompt, model, write_manifest


@dataclass
class World:
    simulator: Simulator
    folder: Path

    @property
    def store(self):
        return self.folder / "cache.duckdb"

    @property
    def ledger(self):
        return self.simulator.ledger

    def manifest(self, providers=BATCH_PROVIDERS, prompts=12, run=None, **settings):
        models = [model(self.simulator, p, **{"delivery": "batch", **settings}) for p in providers]
        return write_manifest(self.folder, models, prompts=prompts, **run or {})

    def run(self, *arguments, detach=False, watch=None, **settings):
        options = Options(detach=detach, watch=watch)
        return Project(self.manifest(*arguments, **settings), self.store).run(options)

    def faults(self, **changes):
        self.simulator.set_faults(None, **changes)

    def script(self, *mishaps, providers=BATCH_PROVIDERS):
        for provider in providers:
            self.simulator.script(provider, mishaps)

    def rows(self, query):
        with connect(self.store) as con:
            return con.execute(query).fetchall()

    def live_charges(self):
        return sum(charge.batch is None for charge in self.ledger.charges)

    def assert_bought_once(self, count):
        """Every request is answered under its own id, billed once, and booked once."""
        with connect(self.store) as con:
            answers = con.execute("SELECT id, text FROM answers").fetchall()
            paid = con.execute(
                "SELECT count(*), sum(output_tokens) FROM attempts WHERE cost_usd > 0"
            )
            assert paid.fetchone() == (count, sum(c.output_tokens for c in self.ledger.charges))
            assert con.execute("FROM open_batches").fetchall() == []
        assert answers and all(text and answers_its_prompt(name, text) for name, text in answers)
        assert (len(self.ledger.charges), self.ledger.repeats()) == (count, 0)


def notes(progress):
    return [shown.note for shown in progress.models.values()]

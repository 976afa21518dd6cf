"""A folder, a store and a simulator on loopback, for tests of whole runs."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from effortlab.project import Project
from effortlab_harness.runner.options import Options
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from tests import simulated

NUMBER = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}


def wait_until(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.01)


class RunFixture(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.store = folder / "cache.duckdb"
        self.answer = lambda question, rng: None
        self.simulator = self.enter_context(Simulator(answer=lambda *asked: self.answer(*asked)))
        self.ledger = self.simulator.ledger

    def model(self, provider="compatible", **settings):
        return simulated.model(self.simulator, provider, **settings)

    def manifest(self, *models, **settings):
        return simulated.write_manifest(self.folder, models or [self.model()], **settings)

    def run(self, manifest, **options):
        return Project(manifest, self.store).run(Options(**options))

    def run_aside(self, manifest, **options):
        """A future of a run in another thread, which is stopped if the test ends first."""
        chosen = Options(**options)
        pool = self.enter_context(ThreadPoolExecutor(1))
        self.callback(chosen.stop.set)
        self.callback(chosen.abandon.set)
        return pool.submit(Project(manifest, self.store).run, chosen)

    def spawn(self, *arguments, **options):
        process = subprocess.Popen(
            [sys.executable, "-m", "effortlab", *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, **simulated.KEY_ENV},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def rows(self, query):
        with connect(self.store) as con:
            return con.execute(query).fetchall()

    def states(self):
        return dict(self.rows("SELECT state, count(*) FROM answers GROUP BY ALL"))

    def bought(self):
        return len(self.ledger.charges)

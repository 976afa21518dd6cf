"""However a job is split, killed, moved, merged or edited, it pays once and keeps its one cap.

The simulator's own bill is the judge. For a longer search: ACCOUNT_EXAMPLES=100 pytest ...
"""

import os
import re
import shlex
import shutil
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from typer.testing import CliRunner

from effortlab.cli import app
from effortlab_harness.errors import InputError
from effortlab_harness.store.layout import Layout
from tests.harness.run_fixture import RunFixture, wait_until

pytestmark = pytest.mark.slow

USD_PER_TOKEN = 0.001
SHARDS = st.sampled_from(["0/2", "1/2", "0/2", "1/2", "2/3"])
CAPS = st.sampled_from([0.1, 0.2, 0.3])
"""A call costs about $0.018, and holds $0.02."""


class Job(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root, self.cwd = Path(tempfile.mkdtemp()).resolve(), Path.cwd()
        self.runs = RunFixture(self.root / "0")
        self.runs.folder.mkdir()
        self.runs.answer = self._answer
        self.refusal = None
        self.may_repeat = self.checked = 0
        self.calls_until_kill = None

    def _answer(self, *_):
        if self.calls_until_kill is not None:
            self.calls_until_kill -= 1
            if not self.calls_until_kill:
                self.killed.wait()
        return "word " * 14

    def _write(self):
        price = {"input": 0, "output": 1e6 * USD_PER_TOKEN}
        model = self.runs.model(price=price, max_output_tokens=20, concurrency=1)
        self.manifest = self.runs.manifest(model, prompts=self.rows, budget_usd=self.cap)

    def _command(self, *arguments, cwd=None):
        """Run a command, and return its exit code. A refusal is kept, for its advice."""
        os.chdir(cwd or self.runs.folder)
        done = CliRunner().invoke(app, list(map(str, arguments)))
        if isinstance(done.exception, InputError):
            self.refusal = str(done.exception)
            return 2
        if not isinstance(done.exception, SystemExit | None):
            raise done.exception
        return done.exit_code

    def _shard_stores(self):
        return sorted(self.runs.folder.glob("*shard*.duckdb"))

    @initialize(rows=st.integers(2, 12), cap=CAPS)
    def write_the_job(self, rows, cap):
        self.rows, self.cap = rows, cap
        self._write()

    @rule(more=st.integers(0, 10), cap=CAPS)
    def edit(self, more, cap):
        self.rows, self.cap = self.rows + more, cap
        self._write()

    @rule(limit=st.sampled_from([2, 100]), elsewhere=st.booleans())
    def run(self, limit, elsewhere):
        cwd = Path(tempfile.mkdtemp(dir=self.root)) if elsewhere and self.runs.bought() else None
        self._command("run", self.manifest, "--limit", limit, cwd=cwd)

    @rule(shard=SHARDS, named=st.booleans())
    def run_a_shard(self, shard, named):
        store = ["--store", f"my-shard-{shard[0]}.duckdb"] * named
        self._command("run", self.manifest, "--shard", shard, *store)

    @rule(shard=st.none() | SHARDS, calls=st.integers(2, 3))
    def kill_a_run(self, shard, calls):
        self.calls_until_kill, self.killed = calls, threading.Event()
        bought = self.runs.bought()
        process = self.runs.spawn("run", self.manifest, *(["--shard", shard] if shard else []))
        wait_until(lambda: not self.calls_until_kill or process.poll() is not None)
        if not self.calls_until_kill:
            # A copy can know only what the database has heard, which takes the first fold.
            wait_until(lambda: all(map(_has_folded, self.runs.folder.glob("*.journal"))))
            process.kill()
            process.wait()
            self.killed.set()
            wait_until(lambda: self.runs.bought() == bought + calls)
            self.may_repeat += 1
        self.calls_until_kill = None

    @precondition(lambda self: self._shard_stores())
    @rule(which=st.integers(0, 3))
    def merge(self, which):
        stores = self._shard_stores()
        self._command("merge", stores[which % len(stores)])

    @precondition(lambda self: self.runs.bought())
    @rule(left=st.sampled_from(["*.work", "*.journal", "*shard*"]), keep_original=st.booleans())
    def copy_the_folder(self, left, keep_original):
        original, self.runs.folder = self.runs.folder, Path(tempfile.mkdtemp(dir=self.root))
        ignore = shutil.ignore_patterns(left)
        shutil.copytree(original, self.runs.folder, ignore=ignore, dirs_exist_ok=True)
        if not keep_original:
            shutil.rmtree(original)
        self.refusal = None
        self._write()

    @precondition(lambda self: self.refusal)
    @rule(give_up=st.booleans())
    def follow_the_advice(self, give_up):
        advice, self.refusal = self.refusal, None
        merge = re.search(r"effortlab (merge (\S+) --store [^`\s]+)", advice)
        release = re.search(r"effortlab (release [^`]+)", advice)
        if merge and Layout(merge[2]).exists() and not (give_up and release):
            self._command(*shlex.split(merge[1]))
        elif release:
            assert self._command(*shlex.split(release[1])) == 0, self.refusal
            self.may_repeat += self.runs.bought()

    @invariant()
    def the_bill_keeps_the_cap_and_has_each_request_once(self):
        charges = self.runs.ledger.charges
        assert self.runs.ledger.repeats() <= self.may_repeat
        # A cap may be lowered below what is spent, but then nothing more is bought.
        if len(charges) > self.checked:
            assert sum(charge.output_tokens for charge in charges) * USD_PER_TOKEN <= self.cap
        self.checked = len(charges)

    def finish(self):
        """Under a high cap, doing as the refusals say always leads to a finished job."""
        self.cap = 100
        self._write()
        for _ in range(12):
            if self.refusal:
                self.follow_the_advice(give_up=False)
            elif self._command("run", self.manifest) == 0:
                break
        else:
            raise AssertionError(self.refusal)
        self.the_bill_keeps_the_cap_and_has_each_request_once()
        self.runs.store = self.runs.folder / "cache.duckdb"
        valid = "SELECT count(*) FROM answers WHERE run = 'test' AND state = 'valid'"
        assert self.runs.rows(valid) == [(self.rows,)]

    def teardown(self):
        try:
            if hasattr(self, "manifest") and sys.exception() is None:
                self.finish()
        finally:
            os.chdir(self.cwd)
            self.runs.close()
            shutil.rmtree(self.root, ignore_errors=True)


def _has_folded(journal):
    """Whether all that is left is the segment that a live run is writing."""
    layout = Layout(journal.with_suffix(""))
    return not layout.is_being_written() or (
        layout.database.exists() and len(layout.segments()) < 2
    )


def test_any_mix_of_runs_kills_shards_merges_copies_and_edits_pays_once_under_the_cap():
    examples = int(os.environ.get("ACCOUNT_EXAMPLES", 4))
    chosen = settings(max_examples=examples, stateful_step_count=7, phases=[Phase.generate])
    run_state_machine_as_test(Job, settings=chosen)

"""Work that is out is not bought again: cases that the state machine seldom reaches."""

import re
import shutil
from pathlib import Path

import pytest

from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.own_handoff import OwnHandoff
from effortlab_harness.runner.release import release_handoff
from effortlab_harness.runner.shard import Shard
from effortlab_harness.store.compact import compact_store
from effortlab_harness.store.fold_process import FoldProcess
from effortlab_harness.store.merge import merge_store
from tests.harness.run_fixture import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_the_folder(runs, monkeypatch):
    monkeypatch.chdir(runs.folder)


def shard(manifest, index, **options):
    return Project(manifest).run(Options(shard=Shard(index, 2), **options))


def priced(runs, **settings):
    runs.answer = lambda *_: "word " * 14
    arms = runs.model(price={"input": 0, "output": 1000}, max_output_tokens=20, concurrency=1)
    return runs.manifest(arms, **settings)


def billed(runs):
    return sum(charge.output_tokens for charge in runs.ledger.charges) / 1000


def test_a_run_of_another_name_is_refused_only_if_it_would_buy_a_shards_requests(runs, command):
    shard(runs.manifest(prompts=6), 0)
    assert "Shard 0/2" in command("status")
    with pytest.raises(InputError, match="Shard 0/2"):
        runs.run(runs.manifest(prompts=6, name="twin"))
    assert runs.run(runs.manifest(runs.model(model="other"), prompts=1, name="apart")).is_finished


def test_a_cap_that_is_lowered_between_shards_still_holds(runs):
    shard(priced(runs, prompts=40, budget_usd=0.4), 0)
    shard(priced(runs, prompts=40, budget_usd=0.25), 1)
    assert 0.2 < billed(runs) <= 0.25


def test_a_shard_whose_store_is_gone_is_refused_and_its_release_counts_against_the_cap(runs):
    manifest = priced(runs, prompts=40, budget_usd=0.3)
    shard(manifest, 0)
    for path in Path().glob("cache.shard-*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    with pytest.raises(InputError, match="Shard 0/2") as refusal:
        shard(manifest, 0)
    _, usd = release_handoff(runs.store, re.search(r"release (\w+)", str(refusal.value))[1])
    assert usd == pytest.approx(billed(runs))
    runs.run(manifest)
    assert 0.25 < billed(runs) <= 0.3


def test_a_store_that_was_merged_while_its_run_went_on_stays_out_until_merged_again(runs):
    runs.simulator.set_faults(latency_seconds=0.1)
    manifest, home = runs.manifest(runs.model(concurrency=1), prompts=1000), Path("all.duckdb")
    options = Options()
    going = runs.run_aside(manifest, stop=options.stop)
    wait_until(runs.bought)
    assert merge_store(home, runs.store).was_going
    options.stop.set()
    going.result()
    with pytest.raises(InputError, match="effortlab merge"):
        Project(manifest, home).run()
    assert not merge_store(home, runs.store).was_going
    bought = runs.bought()
    Project(manifest, home).run(Options(limit=bought + 1))
    assert runs.bought() == bought + 1


def test_an_older_database_put_back_beside_its_journal_is_refused(runs):
    manifest = runs.manifest(prompts=4)
    runs.run(manifest, limit=1)
    backup = shutil.copy(runs.store, "backup.duckdb")
    runs.run(manifest)
    shutil.copy(backup, runs.store)
    with pytest.raises(InputError, match="do not belong together"):
        runs.run(manifest)
    with pytest.raises(InputError, match="Nothing was merged"):
        merge_store("other.duckdb", runs.store)
    assert runs.bought() == 4


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_copy_that_never_heard_of_a_killed_run_is_refused(runs, monkeypatch, is_folded):
    manifest = runs.manifest(prompts=4)
    runs.run(manifest, limit=1)
    copy = Path(shutil.copy(runs.store, "copy.duckdb"))
    with monkeypatch.context() as killed:
        killed.setattr(OwnHandoff, "__exit__", lambda *_: None)
        if not is_folded:
            killed.setattr(FoldProcess, "_fold", lambda _: None)
            killed.setattr(FoldProcess, "__exit__", lambda *_: None)
        runs.run(manifest, limit=3)
    with pytest.raises(InputError, match="Nothing was merged"):
        merge_store("other.duckdb", copy)
    with pytest.raises(InputError, match="copied without its journal") as refusal:
        Project(manifest, copy).run()
    assert runs.bought() == 3
    release_handoff(copy, re.search(r"release (\w+)", str(refusal.value))[1])
    assert Project(manifest, copy).run().is_finished


@pytest.mark.parametrize("shard_of_copy", [None, Shard(0, 2)])
def test_a_copy_elsewhere_is_refused_after_a_real_kill_and_a_compaction(runs, shard_of_copy):
    manifest = runs.manifest(runs.model(concurrency=1), prompts=1000)
    runs.run(manifest, limit=1)
    Path("backup").mkdir()
    copy = Path(shutil.copy(runs.store, "backup"))
    runs.simulator.set_faults(latency_seconds=0.05)
    process = runs.spawn("run", manifest, "--yes")
    wait_until(lambda: runs.bought() > 5)
    process.kill()
    process.communicate()
    compact_store(runs.store)
    bought = runs.bought()
    with pytest.raises(InputError, match="copied without its journal"):
        Project(manifest, copy).run(Options(shard=shard_of_copy))
    assert runs.bought() <= bought + 1  # One call was in flight at the kill.

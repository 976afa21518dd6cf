from pathlib import Path

import pytest

import effortlab
from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.shard import Shard, with_share
from effortlab_harness.store.merge import merge_store
from effortlab_harness.studies.manifest import load_manifest
from tests.harness.studies.cohorts.market import SMALL, bars
from tests.simulated import model, write_manifest

PRICE = {"input": 1000, "output": 1000}


def rows(store, query):
    with effortlab.connect(store) as con:
        return con.execute(query).fetchall()


@pytest.mark.slow
def test_merged_shards_of_a_study_are_the_unsharded_run(tmp_path, simulator):
    bars().to_parquet(tmp_path / "prices.parquet")
    arms = model(simulator, efforts=["none", "low"], price=PRICE)
    study = SMALL | {"design": "cohorts", "prices": "prices.parquet"}
    manifest = write_manifest(tmp_path, [arms], study=study, budget_usd=1e6)
    whole, merged = tmp_path / "whole.duckdb", tmp_path / "merged.duckdb"
    Project(manifest, whole).run()
    once = len(simulator.ledger.charges)
    for index in range(2):
        part = tmp_path / f"{index}.duckdb"
        assert Project(manifest, part).run(Options(shard=Shard(index, 2))).is_finished
        merge_store(merged, part)
        pending = rows(merged, "SELECT count(*) FROM states WHERE state = 'pending'")
        assert (pending == [(0,)]) == (index == 1)
    assert len(simulator.ledger.charges) == 2 * once
    for query in (
        "SELECT run, id, effort, generation, key, state FROM answers",
        "SELECT run, settings, hashes, protocol_version FROM runs",
        "FROM returns",
        "SELECT run, count(*) FROM scores GROUP BY run",
    ):
        assert rows(merged, f"{query} ORDER BY ALL") == rows(whole, f"{query} ORDER BY ALL")


@pytest.mark.slow
def test_shards_skip_a_pilot_and_share_what_it_left_of_the_cap(
    tmp_path, simulator, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    manifest = write_manifest(tmp_path, [model(simulator, price=PRICE)], prompts=12, budget_usd=9e4)
    pilot = Project(manifest, "cache.duckdb").run(Options(limit=4)).models["compatible"].cost_usd
    for index in range(2):
        progress = Project(manifest, "cache.duckdb").run(Options(shard=Shard(index, 2)))
        assert progress.budget_usd == pytest.approx((9e4 - pilot) / 2)
        assert Path(f"cache.shard-{index}-of-2.duckdb").exists()
    assert len(simulator.ledger.charges) == 12
    with pytest.raises(InputError, match="one of 2 shards, not 3"):
        Project(manifest, "cache.duckdb").run(Options(shard=Shard(0, 3)))

    cli("merge", *Path().glob("cache.shard-*.duckdb"), "--store", "elsewhere.duckdb")
    assert rows("elsewhere.duckdb", "SELECT DISTINCT state FROM states") == [("valid",)]

    for index in range(2):
        with pytest.raises(InputError, match=f"effortlab merge .*shard-{index}-of-2"):
            Project(manifest, "cache.duckdb").run()
        merge_store(Path("cache.duckdb"), Path(f"cache.shard-{index}-of-2.duckdb"))
    assert Project(manifest, "cache.duckdb").run().is_finished
    assert len(simulator.ledger.charges) == 12


def test_a_share_divides_the_stated_limits(tmp_path, simulator):
    arms = model(simulator, requests_per_minute=600, concurrency=8)
    [shared] = with_share(
        load_manifest(write_manifest(tmp_path, [arms], prompts=1)), 0.25, 1
    ).models
    assert (shared.requests_per_minute, shared.tokens_per_minute) == (150, None)
    assert shared.concurrency == 8


@pytest.mark.parametrize("text", ["4/4", "1", "-1/2", "0/0", "a/b", "0/999999"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="I/N"):
        Shard.parse(text)

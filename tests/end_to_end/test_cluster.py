"""`run --dask` on a real scheduler and real workers, all on loopback."""

import re
import socket

import pytest

import effortlab
from tests.simulated import KEY, KEY_ENV, model, write_manifest
from tools.drill_cluster import Cluster, drill, wait_until

pytestmark = pytest.mark.slow
pytest.importorskip("distributed")


def test_killed_workers_and_a_killed_client_cost_only_calls_in_flight(tmp_path):
    found = drill(tmp_path, requests=1500, kills=3, seed=0)
    assert found.kills_while == {"worker": 2, "client": 1}
    assert {name: count for name, count in found.faults.items() if count} == {}


def test_one_cap_holds_and_keys_stay_on_the_workers(tmp_path, simulator, cli):
    def manifest(budget_usd, **settings):
        price = {"input": 10, "output": 10}
        arms = model(simulator, "openai", max_output_tokens=100, price=price, **settings)
        return write_manifest(tmp_path, [arms], prompts=200, budget_usd=budget_usd)

    with Cluster(tmp_path, 2, KEY_ENV) as cluster:
        keyless = cli("run", manifest(1.0, api_key_env="UNSET"), "--dask", cluster.address, code=2)
        assert "On a Dask worker" in keyless.stderr
        stopped = cli("run", manifest(0.05), "--dask", cluster.address, code=3)
        assert "budget" in stopped.stderr
        with effortlab.connect(tmp_path / "cache.duckdb") as con:
            assert 0 < con.execute("SELECT cost_usd FROM spend").fetchone()[0] <= 0.05
        assert "200 valid" in cli("run", manifest(9.0), "--dask", cluster.address).stderr
    assert len(simulator.ledger.charges) == 200
    assert KEY not in (tmp_path / "log.txt").read_text(encoding="utf-8")
    cli("verify")


def test_work_on_a_lost_scheduler_is_refused_until_released_and_then_counts(
    tmp_path, simulator, cli
):
    arms = model(simulator, price={"input": 10, "output": 10}, concurrency=2)
    manifest = write_manifest(tmp_path, [arms], prompts=60, admission_tasks=2)
    simulator.set_faults(latency_seconds=0.2)
    with Cluster(tmp_path, 1, {}) as cluster:
        client = cluster.start("effortlab", "run", str(manifest), "--dask", cluster.address)
        assert wait_until(lambda: len(simulator.ledger.charges) > 4, client)
        client.kill()
    simulator.set_faults(latency_seconds=0)
    (tmp_path / "scheduler.json").unlink()
    with Cluster(tmp_path, 1, {}) as other:
        refusal = cli("run", manifest, "--dask", other.address, code=2).stderr
        assert cluster.address in refusal and "restarted" in refusal
        assert "counts against" in cli("release", re.search(r"release (\w+)", refusal)[1]).stdout
        assert "60 valid" in cli("run", manifest, "--dask", other.address).stderr
    with effortlab.connect(tmp_path / "cache.duckdb") as con:
        [(counted,)] = con.execute("SELECT sum(cost_usd + unconfirmed_usd) FROM spend").fetchall()
    billed = sum(c.input_tokens + c.output_tokens for c in simulator.ledger.charges) * 1e-5
    assert counted >= billed


def test_an_address_where_nothing_listens_is_refused(tmp_path, simulator, cli):
    manifest = write_manifest(tmp_path, [model(simulator)], prompts=1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler" in cli("run", manifest, "--dask", address, code=2).stderr

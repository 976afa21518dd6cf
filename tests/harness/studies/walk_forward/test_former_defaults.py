import pytest

from effortlab.running import open_run, run_manifest
from effortlab.testing import Simulator
from effortlab_harness.errors import InputError
from tests.harness.studies.walk_forward.studies import SMALL, bars
from tests.simulated import model, write_manifest


def test_a_changed_default_buys_nothing_again_and_names_the_key_that_restores_it(tmp_path):
    bars(end="2023-01-04").to_parquet(tmp_path / "prices.parquet")
    store, study = tmp_path / "s.duckdb", SMALL | {"prices": "prices.parquet"}
    with Simulator() as simulator:

        def manifest(**settings):
            return write_manifest(tmp_path, [model(simulator)], study=study | settings)

        run_manifest(manifest(liquidity="volume", jumps="remove"), store)
        bought = len(simulator.ledger.charges)
        with pytest.raises(InputError, match=r'bought again.*liquidity = "volume" under \[study\]'):
            run_manifest(manifest(), store)
        with open_run(manifest(), store) as (_, run):
            assert run == "test"
        assert not run_manifest(manifest(liquidity="volume"), store).pending
        assert len(simulator.ledger.charges) == bought

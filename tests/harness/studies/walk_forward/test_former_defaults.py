import pytest

from effortlab.project import Project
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

        Project(manifest(liquidity="volume", jumps="remove"), store).run()
        bought = len(simulator.ledger.charges)
        with pytest.raises(InputError, match=r'bought again.*liquidity = "volume" under \[study\]'):
            Project(manifest(), store).run()
        with Project(manifest(), store).open() as con:
            assert con.execute("SELECT run FROM runs").fetchall() == [("test",)]
        assert not Project(manifest(liquidity="volume"), store).run().pending
        assert len(simulator.ledger.charges) == bought

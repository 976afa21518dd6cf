"""`effortlab power` on a pilot that was bought from the simulator."""

import json
import re
from datetime import date

import pytest

from effortlab.commands.power import power
from effortlab.project import Project
from effortlab_analysis.errors import AnalysisError
from effortlab_harness.runner.options import Options
from effortlab_harness.simulator.market import generate_market
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.reader import connect
from tests.simulated import model, write_manifest

STUDY = {
    "design": "cohorts",
    "prices": "prices.parquet",
    "start": date(2024, 1, 10),
    "end": date(2024, 4, 30),
    "eligible": 20,
    "active": 20,
    "chunk_size": 10,
    "legs": 2,
}


def test_power_says_how_to_finish_a_pilot_and_then_prices_designs_from_it(tmp_path, capsys):
    generate_market(names=20).write(tmp_path)
    store = tmp_path / "cache.duckdb"
    with Simulator() as simulator:
        arms = model(simulator, efforts=["none", "low"], price={"input": 1, "output": 4})
        manifest = write_manifest(tmp_path, [arms], study=STUDY)
        Project(manifest, store).run(Options(limit=5))
        with pytest.raises(AnalysisError, match="has 2 formation dates complete") as refusal:
            power(manifest, store)
        (limit,) = re.findall(r"--limit (\d+)", str(refusal.value))
        assert Project(manifest, store).run(Options(limit=int(limit))).pending
    with connect(store) as con:
        (spent,) = con.execute("SELECT sum(cost_usd) FROM attempts").fetchone()

    capsys.readouterr()
    power(manifest, store, target=8, as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert found["simulated"]
    for design in found["cheapest"]:
        assert (design["pilot_dates"], design["reached"]) == (20, True)
        assert design["requests"] == 4 * design["dates"]
        assert design["cost_usd"] == pytest.approx(spent / 20 * design["dates"])

    power(manifest, store)
    text = capsys.readouterr().out
    assert text.startswith("Simulated")
    assert "sharp: 0.25 is out of reach; at best" in text
    assert "Only one generation is shown" in text

"""The shipped manifest on real NIFTY prices, and a cut-down study on a real model."""

import os
import shutil
from datetime import date

import pandas as pd
import pytest

from effortlab_harness.shipped import MANIFESTS
from effortlab_harness.store.reader import connect
from tests.harness.studies.walk_forward.studies import SMALL, bars
from tests.simulated import write_manifest

pytestmark = pytest.mark.slow


def test_the_shipped_manifest_runs_to_a_report_on_nifty(tmp_path, shared, cli):
    manifest = shutil.copy(MANIFESTS / "when-reasoning-fails.toml", tmp_path)
    (tmp_path / "data").mkdir()
    shutil.copy(shared / "data/nifty/prices.parquet", tmp_path / "data/nifty.parquet")
    assert "TMPV.NS  2025-10-14" in cli("run", manifest, "--rehearse", code=2).stderr
    asked = tmp_path / "jumps-to-confirm.csv"
    rows = pd.read_csv(asked)
    assert len(rows) <= 2
    rows.assign(kind="demerger").to_csv(asked, index=False)
    with open(manifest, "a", encoding="utf-8") as file:  # noqa: PTH123
        file.write(f'corporate_actions = "{asked.name}"\n')
    cli("run", manifest, "--rehearse")
    done = cli("analyze", manifest, "--rehearse", "--out", "out")
    assert "window 24 of 24" in done.stderr

    ranking = pd.read_csv(tmp_path / "out/ranking.csv")
    assert set(ranking["universe"]) == {5, 11, 21, 36}
    assert len(ranking) == 4 * (2 + 5 * 3)
    assert ranking["dates"].min() > 490
    assert ranking["ranking_loss"].between(0.9, 1.1).all()

    forecasts = pd.read_csv(tmp_path / "out/forecasts.csv")
    assert "2025-03-18" not in set(forecasts["date"])  # a day of filler bars
    demerger = forecasts.query("ticker == 'TMPV.NS' and date == '2025-10-13'")["realized"]
    assert len(demerger) and demerger.abs().max() < 0.1  # the file shows -40%
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Filler bars" in page
    assert "TMPV.NS" in page


@pytest.mark.skipif(
    not os.environ.get("EFFORTLAB_LLAMA_URL"),
    reason="needs llama-server: start it with tools/local_model and set EFFORTLAB_LLAMA_URL",
)
def test_a_cut_down_study_gets_through_a_real_llama_server(tmp_path, cli):
    bars().to_parquet(tmp_path / "prices.parquet")
    smol = {
        "name": "smol",
        "provider": "compatible",
        "server": "llama.cpp",
        "model": "smol",
        "base_url": os.environ["EFFORTLAB_LLAMA_URL"],
        "efforts": ["none", "b16"],
        "thinking_budgets": {"b16": 16},
        "max_output_tokens": 300,
        "concurrency": 1,
    }
    study = SMALL | {"prices": "prices.parquet", "end": date(2023, 1, 3), "universes": [5]}
    study |= {"rich_features_from": 6, "grammar": True}
    manifest = write_manifest(tmp_path, [smol], study=study)
    cli("run", manifest)
    cli("analyze", manifest, "--out", "out")
    with connect(tmp_path / "cache.duckdb") as con:
        scores = con.sql("SELECT count(*), count(*) FILTER (imputed) FROM walk_scores").fetchall()
        assert con.sql("SELECT simulated FROM runs").fetchall() == [(False,)]
        thought = con.sql("SELECT DISTINCT effort FROM attempts WHERE reasoning <> ''").fetchall()
    assert thought == [("b16",)]
    assert scores == [(2 * 2 * 5, 0)]
    assert "smol_b16_cal_blend" in set(pd.read_csv(tmp_path / "out/ranking.csv")["forecaster"])

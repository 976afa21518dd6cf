"""The shipped example of a user's own study, from its digest to a referee's check."""

import io
import random
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import effortlab
from effortlab.bundle import verify_bundle, write_bundle
from effortlab.workspace import write_workspace
from effortlab_harness.studies.manifest import load_manifest

STORE = Path("cache.duckdb")
MANIFEST = Path("manifests/own-study.toml")

pytestmark = pytest.mark.slow


def edit(old, new):
    text = MANIFEST.read_text(encoding="utf-8")
    assert old in text
    MANIFEST.write_text(text.replace(old, new), encoding="utf-8")


def stored(query):
    with effortlab.connect("cache.rehearsal.duckdb") as con:
        return con.execute(query).fetchall()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    list(write_workspace(folder, STORE))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        edit("end = 2024-12-20", "end = 2024-03-22")
        edit("[study.templates]", "bootstrap_draws = 200\n[study.templates]")
        freeze = [sys.executable, "-m", "effortlab", "freeze", MANIFEST, "--rehearse"]
        digest = subprocess.run(freeze, capture_output=True, text=True, check=True).stdout.strip()
        assert stored("SELECT count(*), count(attempt) FROM states") == [(48, 0)]
        assert effortlab.run(MANIFEST, rehearse=True).counts["valid"] == 48
        return folder, digest, effortlab.analyze(MANIFEST, rehearse=True)


@pytest.fixture
def report(finished, tmp_path, monkeypatch):
    shutil.copytree(finished[0], tmp_path / "copy")
    monkeypatch.chdir(tmp_path / "copy")
    return finished[2]


def test_two_models_and_two_prompts_are_compared_under_the_published_digest(finished):
    _, digest, report = finished
    rows, held = report.tables["contrasts"], report.tables["holdings"]
    assert rows[["arm", "baseline", "kind"]].to_numpy().tolist() == [
        ["gpt/low/short", "gemini/minimal/short", "model"],
        ["gpt/low/stepwise", "gemini/minimal/stepwise", "model"],
        ["gemini/minimal/stepwise", "gemini/minimal/short", "prompt"],
        ["gpt/low/stepwise", "gpt/low/short", "prompt"],
    ]
    assert rows["p_holm"].min() == pytest.approx(min(4 * rows["p"].min(), 1))
    nets = report.tables["daily"].groupby(["model", "condition"])["net_bps"].mean()
    short = "features+news/short"
    assert rows["mean_bps"][0] == pytest.approx(nets["gpt", short] - nets["gemini", short])
    companies = pd.read_csv(finished[0] / "manifests/data/generated-companies.csv")
    by_sector = held.merge(companies).groupby(["model", "condition", "formation_date", "sector"])
    assert by_sector["weight"].sum().abs().max() < 1e-12
    protocol = report.tables["protocol"]
    assert protocol.loc[protocol["item"].str.startswith("digest"), "value"].to_list() == [digest]


def test_the_names_behind_a_difference_come_with_what_both_arms_saw_and_said(report):
    row = report.tables["contrast_names"].iloc[0]
    [(score,)] = stored(
        f"SELECT score FROM scores WHERE concat_ws('/', model, effort, variant) = '{row['arm']}' "
        f"AND formation_date = '{row['formation_date']:%F}' AND ticker = '{row['ticker']}'"
    )
    assert row["score"] == score and row["weight"] != row["baseline_weight"]
    assert row["ticker"] in row["saw"] and "estimate_revision" in row["saw"]
    assert row["saw"] == row["baseline_saw"]
    assert (report.tables["contrast_days"]["share"] > 0).all()


def test_power_is_for_the_same_contrasts_and_agrees_with_the_report(report):
    designs = effortlab.power(MANIFEST, rehearse=True).designs.query("estimator == 'book'")
    planned, rows = designs[designs["dates"] == 60], report.tables["contrasts"]
    assert planned["effort"].to_list() == rows["arm"].to_list()
    assert planned["mde_bps"].to_list() == pytest.approx(rows["mde_bps"].to_list())


def test_other_rules_buy_nothing_and_are_shown_beside_the_frozen_result(report):
    before = stored("SELECT (SELECT count(*) FROM attempts), (SELECT count(*) FROM protocols)")
    tickers = pd.read_csv("manifests/data/generated-companies.csv")[["ticker"]]
    tickers.assign(cost_bps=25).to_csv("manifests/costs.csv", index=False)
    edit("sector_neutral = true", 'long_only = true\ncosts = "costs.csv"')
    effortlab.run(MANIFEST, rehearse=True)
    varied = effortlab.analyze(MANIFEST, rehearse=True)
    after = stored("SELECT (SELECT count(*) FROM attempts), (SELECT count(*) FROM protocols)")
    assert after == before and varied.headline == report.headline
    pd.testing.assert_frame_equal(varied.tables["contrasts"], report.tables["contrasts"])
    beside, arms = varied.tables["variation"], varied.tables["variation_arms"]
    assert beside["frozen_bps"].equals(report.tables["contrasts"]["mean_bps"])
    assert (beside["mean_bps"] != beside["frozen_bps"]).all()
    paid = arms["gross_bps"] - arms["net_bps"]
    assert paid.to_list() == pytest.approx(list(25 * 2 * arms["turnover"]))
    assert "unregistered variation" in varied.cautions[0]

    edit('formation = "weekly"', 'formation = "monthly"')
    monthly = effortlab.analyze(MANIFEST, rehearse=True).tables["variation"]
    assert monthly["reason"].str.startswith("too few monthly periods: 3").all()
    edit('formation = "monthly"', 'formation = "daily"')
    with pytest.raises(effortlab.InputError, match="edited after its last run"):
        effortlab.analyze(MANIFEST, rehearse=True)


def test_controls_can_be_added_to_a_finished_study_for_free(report):
    edit("quantiles = 5", 'quantiles = 5\ncontrols = ["momentum", "Earnings yield"]')
    rows = effortlab.analyze(MANIFEST, rehearse=True).tables["fama_macbeth"]
    assert list(rows["regression"]) == ["alone", "with controls"] * 4
    assert list(rows["arm"][::2]) == list(report.tables["arms"]["arm"])
    assert rows["Earnings yield_slope_bps"].count() == 4
    edit('"momentum"', '"size"')
    with pytest.raises(effortlab.InputError, match='there is no "size"'):
        effortlab.plan(MANIFEST, rehearse=True)


def test_a_referee_rebuilds_the_report_from_a_bundle_and_sees_an_edit(report):
    write_bundle(load_manifest(MANIFEST), STORE, Path("study.zip"), [], rehearse=True)
    shutil.rmtree("manifests")
    found = verify_bundle(Path("study.zip"))
    assert not found.faults and found.checked["keys"] == found.checked["verdicts"] == 48
    for name, table in effortlab.analyze("study.zip").tables.items():
        pd.testing.assert_frame_equal(table, report.tables[name])

    with zipfile.ZipFile("study.zip") as honest, zipfile.ZipFile("edited.zip", "w") as edited:
        for name in honest.namelist():
            data = honest.read(name)
            if name == "report/contrasts.csv":
                data = pd.read_csv(io.BytesIO(data)).assign(p=0.001).to_csv(index=False)
            edited.writestr(name, data)
    assert list(verify_bundle(Path("edited.zip")).faults.values()) == [["contrasts"]]


def repacked(change, extra=()):
    """Verify a copy of study.zip in which `change` has altered each file, or dropped it."""
    with zipfile.ZipFile("study.zip") as honest, zipfile.ZipFile("edited.zip", "w") as edited:
        for name in honest.namelist():
            if (data := change(name, honest.read(name))) is not None:
                edited.writestr(name, data)
        for name in extra:
            edited.writestr(name, b"gpt beat gemini")
    return verify_bundle(Path("edited.zip"))


def test_verify_names_every_file_of_a_bundle_that_was_changed_dropped_or_added(report):
    write_bundle(load_manifest(MANIFEST), STORE, Path("study.zip"), [], rehearse=True)
    with zipfile.ZipFile("study.zip") as honest:
        names = honest.namelist()
    rng = random.Random(0)

    def spoilt(part):
        def change(name, data):
            if not name.startswith(part):
                return data
            return None if rng.random() < 0.2 and part != "inputs/" else b"7" + data

        return change

    def named(found):
        return {name for each in found.faults.values() for name in each}

    read = {n.removeprefix("report/").removesuffix(".csv") for n in names if "report/" in n}
    extra = ["report/summary.html", "results.pdf"]
    assert named(repacked(spoilt(("report/", "README")), extra)) == {*read, "README.txt", *extra}
    inputs = {name.removeprefix("inputs/") for name in names if name.startswith("inputs/")}
    assert named(repacked(spoilt("inputs/"))) == inputs
    cheaper = repacked(lambda name, data: data.replace(b'"quantiles": 5', b'"quantiles": 4'))
    assert named(cheaper) == {"study.quantiles"}
    with pytest.raises(effortlab.InputError, match="holds a file twice"):
        repacked(lambda name, data: data, ["report/REPORT.html"])


def test_verify_prints_the_digest_and_an_amendment_made_after_the_answers(finished, report):
    edit("bootstrap_draws = 200", "bootstrap_draws = 300")
    effortlab.run(MANIFEST, rehearse=True)
    _, found = write_bundle(load_manifest(MANIFEST), STORE, Path("s.zip"), ["prices"], True)
    frozen, amended = found.identity
    assert frozen.endswith(f"before any answer, with digest {finished[1]}.")
    assert amended.startswith("Late amendment") and "after 48 answers" in amended
    assert "bootstrap_draws" in amended


@pytest.mark.parametrize("without", ["text", "prices"])
def test_a_bundle_leaves_out_what_is_licensed_and_says_what_that_costs(report, without):
    _, found = write_bundle(load_manifest(MANIFEST), STORE, Path("s.zip"), [without], rehearse=True)
    assert any(note.startswith(f"Without {without}") for note in found.unchecked)
    assert ("tables" in found.checked) == (without == "text")
    with zipfile.ZipFile("s.zip") as archive:
        archive.extractall("unpacked")
        plain = b"".join(archive.read(n) for n in archive.namelist() if n != "store.duckdb")
    with effortlab.connect("unpacked/store.duckdb") as con:
        kept = [len(con.execute(f"FROM {view}").fetchall()) > 0 for view in ("prompts", "returns")]
    assert kept == [without != "text", without != "prices"]
    assert (b"Simulated Wire" in plain) == (without != "text")
    assert (b"adj_close,volume" in plain) == (without != "prices")

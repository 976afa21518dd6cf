from pathlib import Path

import pytest

import effortlab
from effortlab_harness.runner.prepare import all_arms
from effortlab_harness.studies.manifest import load_manifest


def test_init_overwrites_nothing(command):
    Path("manifests").mkdir()
    for name in "manifests/reviews.toml", ".gitignore":
        Path(name).write_text("mine", encoding="utf-8")
    command("init")
    assert Path("manifests/reviews.toml").read_text(encoding="utf-8") == "mine"
    assert Path(".gitignore").read_text(encoding="utf-8") == "mine"
    assert "OPENAI_API_KEY=" in Path(".env.example").read_text(encoding="utf-8")
    assert "wrote" not in command("init")


@pytest.mark.slow
def test_the_examples_cover_each_provider_and_run_with_no_key(command):
    command("init")
    manifests = [load_manifest(path) for path in Path("manifests").glob("*.toml")]
    providers = {arm.model.provider for manifest in manifests for arm in all_arms(manifest)}
    assert providers == {"openai", "gemini", "anthropic", "deepseek", "compatible"}
    # The comparison and the cascade are larger, and the tests of their demos run them.
    for manifest in (one for one in manifests if one.prompts and not one.compare):
        done = effortlab.run(manifest, rehearse=True)
        assert done.counts["valid"] == sum(done.counts.values()) >= 12
    assert not Path("cache.duckdb").exists()


@pytest.mark.slow
def test_the_example_study_runs_through_to_its_tables(command):
    command("init")
    study = "manifests/study.toml"
    with pytest.raises(effortlab.InputError, match="no run named"):
        effortlab.analyze(study)
    assert effortlab.run(study, rehearse=True).pending == 0
    report = effortlab.analyze(study, rehearse=True)
    assert report.simulated
    daily = report.tables["daily"].pivot(index="return_date", columns="effort", values="net_bps")
    effect = effortlab.paired_effect(daily["low"] - daily["none"])
    assert effect.se_bps == pytest.approx(report.tables["effects"]["se_bps"].item())
    sharp = effortlab.sharp_effects(effortlab.load_books(study, rehearse=True))
    assert sharp[["effort", "baseline"]].to_numpy().tolist() == [["low", "none"]]
    assert effortlab.power(study, rehearse=True).simulated

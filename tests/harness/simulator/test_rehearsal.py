import pytest

from effortlab.project import Project
from effortlab.stores import rehearsal_store
from effortlab_harness.job import Prompt
from effortlab_harness.runner.options import Options
from effortlab_harness.runner.prepare import all_arms
from effortlab_harness.simulator.rehearsal import ENVIRONMENT, rehearsed
from effortlab_harness.simulator.server import PROVIDERS, Simulator
from effortlab_harness.store.reader import connect
from effortlab_harness.studies.manifest import load_manifest
from tests.simulated import BATCH_PROVIDERS, KEY, model, set_key, write_manifest

SCHEMA = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "pattern": "^[A-Z]{3}$"},
        "stars": {"type": "integer", "minimum": 400, "maximum": 405},
        "tags": {"type": "array", "items": {"type": "string", "maxLength": 4}, "minItems": 4},
        "note": {"type": "string"},
    },
    "required": ["code", "stars", "tags"],
}


@pytest.mark.slow
def test_every_provider_is_rehearsed_without_a_call_to_its_own_server(tmp_path, monkeypatch):
    set_key(monkeypatch)
    slow = {"requests_per_minute": 0.01, "poll_seconds": 3600, "efforts": ["low", "high"]}
    store = tmp_path / "cache.duckdb"
    with Simulator() as real:
        models = [
            model(real, name, delivery="batch" if name in BATCH_PROVIDERS else "live", **slow)
            for name in PROVIDERS
        ]
        manifest = write_manifest(tmp_path, models, prompts=3, schema=SCHEMA)
        pilot = Options(limit=1)
        assert Project(manifest, store, rehearse=True).run(pilot).pending == 20

        Project(manifest, store, rehearse=True).run(Options(detach=True))
        assert Project(manifest, store, rehearse=True).run().counts["valid"] == 30
    assert not real.ledger.calls
    assert not store.exists()
    with connect(rehearsal_store(store)) as con:
        assert con.sql("SELECT simulated FROM runs").fetchall() == [(True,)]
        # Three simulators took turns, yet each answer was bought once.
        assert con.sql("SELECT count(*), count(batch) FROM attempts").fetchall() == [(30, 18)]


def test_a_rehearsal_sends_the_same_bodies_under_other_identities_and_keys(tmp_path, monkeypatch):
    set_key(monkeypatch)
    # Never called: these addresses only tell the arms which server they face.
    ollama = {"name": "a", "provider": "compatible", "base_url": "http://127.0.0.1:11434/v1"}
    other = ollama | {"name": "b", "base_url": "http://127.0.0.1:1/v1"}
    shared = {"model": "m", "efforts": ["low"], "api_key_env": "SIMULATOR_API_KEY"}
    manifest = load_manifest(write_manifest(tmp_path, [ollama | shared, other | shared], prompts=1))
    prompt = Prompt([{"role": "user", "content": "Hello"}], SCHEMA)
    with rehearsed(manifest) as played:
        pairs = list(zip(all_arms(manifest), all_arms(played), strict=True))
        keys = {ENVIRONMENT[name] for _, arm in pairs for name in arm.key_variables}
    assert KEY not in keys
    assert [stand_in.model.server for _, stand_in in pairs] == ["ollama", None]
    assert len({arm.endpoint for pair in pairs for arm in pair}) == 4
    for arm, stand_in in pairs:
        assert stand_in.encode(prompt) == arm.encode(prompt)
        assert stand_in.endpoint.startswith("simulated")

import json

import pytest

from effortlab.output.display import describe_plan
from effortlab.project import Project
from tests.harness.run_fixture import wait_until


def manifest_of(runs, documents, questions):
    rows = (
        {
            "id": f"{d}-{q}",
            "system": f"Document {d}. " + "Some long text. " * 900,
            "prompt": f"{q}?",
        }
        for d in range(documents)
        for q in range(questions)
    )
    (runs.folder / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return runs.manifest(runs.model("anthropic"), prompts={"file": "p.jsonl"})


def test_one_call_writes_each_prefix_and_the_plan_foresees_the_saving(runs):
    runs.simulator.set_faults(latency_seconds=0.2)
    manifest = manifest_of(runs, documents=3, questions=10)
    plan = Project(manifest, runs.store).plan()
    assert runs.run(manifest).pending == 0
    assert sum(bool(charge.cache_write_tokens) for charge in runs.ledger.charges) == 3
    assert runs.ledger.peak_in_flight["anthropic"] > 1
    [(saved,)] = runs.rows("SELECT cache_saved_usd FROM spend")
    # The plan guesses 3 bytes to a token, and the simulator counts 4.
    assert plan.cache_saved_usd == pytest.approx(saved * 4 / 3, rel=0.15)
    assert "saved by prompt caching" in describe_plan(plan)


def test_a_first_call_that_fails_or_hangs_holds_nothing_up(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.live.queue.WARMING_SECONDS", 0.2)
    runs.simulator.script("anthropic", ["overloaded", "silent"])
    runs.run_aside(manifest_of(runs, documents=1, questions=6))
    wait_until(lambda: runs.bought() == 6)

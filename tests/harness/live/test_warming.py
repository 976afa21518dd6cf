import json

import pytest

from effortlab.display import describe_plan
from effortlab.running import plan_manifest
from tests.harness.desk import wait_until


def manifest_of(desk, documents, questions):
    rows = (
        {
            "id": f"{d}-{q}",
            "system": f"Document {d}. " + "Some long text. " * 900,
            "prompt": f"{q}?",
        }
        for d in range(documents)
        for q in range(questions)
    )
    (desk.folder / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return desk.manifest(desk.model("anthropic"), prompts={"file": "p.jsonl"})


def test_one_call_writes_each_prefix_and_the_plan_foresees_the_saving(desk):
    desk.simulator.set_faults(latency_seconds=0.2)
    manifest = manifest_of(desk, documents=3, questions=10)
    plan = plan_manifest(manifest, desk.store)
    assert desk.run(manifest).pending == 0
    assert sum(bool(charge.cache_write_tokens) for charge in desk.ledger.charges) == 3
    assert desk.ledger.peak_in_flight["anthropic"] > 1
    [(saved,)] = desk.rows("SELECT cache_saved_usd FROM spend")
    # The plan guesses 3 bytes to a token, and the simulator counts 4.
    assert plan.cache_saved_usd == pytest.approx(saved * 4 / 3, rel=0.15)
    assert "saved by prompt caching" in describe_plan(plan)


def test_a_first_call_that_fails_or_hangs_holds_nothing_up(desk, monkeypatch):
    monkeypatch.setattr("effortlab_harness.live.queue.WARMING_SECONDS", 0.2)
    desk.simulator.script("anthropic", ["overloaded", "silent"])
    desk.run_aside(manifest_of(desk, documents=1, questions=6))
    wait_until(lambda: desk.bought() == 6)

"""A run that never starts, an edit over an open batch, two runs at once, and the last lines."""

import json

import pytest

from effortlab.output.display import summary
from effortlab.project import Project
from effortlab_harness.errors import InputError
from effortlab_harness.providers.dialects.chat import Chat
from effortlab_harness.runner import listing
from effortlab_harness.simulator.server import Simulator
from tests import simulated
from tests.harness.run_fixture import NUMBER, wait_until


def test_a_run_that_is_declined_or_lacks_its_key_amends_nothing(runs):
    runs.run(runs.manifest(runs.model("openai", efforts=["low"]), prompts=3))
    edited = runs.manifest(runs.model("openai", efforts=["high"]), prompts=3)
    assert runs.run(edited, confirm=lambda plan: False).pending == 3
    with pytest.raises(InputError, match="needs an API key"):
        runs.run(edited, environment={})
    assert (runs.rows("FROM amendments"), runs.states()) == ([], {"valid": 3})


def test_a_declined_redo_reopens_nothing(runs):
    runs.answer = lambda *_: "no idea"
    manifest = runs.manifest(runs.model("openai"), prompts=3, schema=NUMBER)
    runs.run(manifest)
    assert runs.run(manifest, redo_invalid=True, confirm=lambda plan: False).pending == 3
    assert (runs.rows("FROM amendments"), runs.states()) == ([], {"invalid": 3})


@pytest.mark.parametrize("edit", [{"model": "gpt-5.4"}, {"name": "new", "efforts": ["high"]}])
def test_an_open_batch_is_collected_after_an_edit_at_its_own_price(runs, edit):
    runs.simulator.set_faults(batch_progress=0)
    first = runs.model("openai", delivery="batch", price={"input": 0, "output": 2})
    runs.run(runs.manifest(first, prompts=4), detach=True)
    runs.simulator.set_faults(batch_progress=1)
    assert runs.run(runs.manifest(first | edit | {"delivery": "live"}, prompts=4)).is_finished
    assert runs.rows(
        "SELECT count(*), sum(cost_usd) * 1e6 / sum(output_tokens) FROM attempts WHERE batch <> ''"
    ) == [(4, pytest.approx(1))]
    assert runs.run(runs.manifest(first, prompts=4)).counts["valid"] == 4
    assert runs.bought() == 8


def test_an_open_batch_at_an_address_that_the_manifest_has_lost_is_named(runs):
    runs.simulator.set_faults(batch_progress=0)
    runs.run(runs.manifest(runs.model("openai", delivery="batch"), prompts=2), detach=True)
    calls = len(runs.ledger.calls)
    with Simulator() as other:
        progress = runs.run(runs.manifest(simulated.model(other, "openai"), prompts=2))
    [(batch,)] = runs.rows("SELECT batch FROM open_batches")
    assert not progress.is_finished and batch in summary(progress, False)
    assert len(runs.ledger.calls) == calls


def test_a_pilot_goes_beside_a_long_run_and_waits_only_for_requests_that_they_share(runs):
    runs.simulator.script("compatible", ["silent"])
    model = runs.model(concurrency=1)
    long = runs.run_aside(runs.manifest(model, prompts=5, name="long"))
    wait_until(lambda: runs.bought() == 1)
    (runs.folder / "other.jsonl").write_text(json.dumps({"id": 1, "prompt": "Another question?"}))
    pilot = runs.manifest(model, prompts={"file": "other.jsonl"}, name="pilot")
    assert runs.run(pilot).counts["valid"] == 1

    notes = set()
    runs.run_aside(
        runs.manifest(model, prompts=2, name="twin"),
        watch=lambda progress: notes.add(progress.models["compatible"].note),
    )
    wait_until(lambda: any('"long"' in (note or "") for note in list(notes)))
    assert (runs.bought(), long.done()) == (2, False)


def test_the_last_lines_give_the_commonest_failure_and_the_next_command(runs):
    runs.answer = lambda question, _: "no idea" if question.user[-2] in "012" else None
    text = summary(runs.run(runs.manifest(prompts=10, schema=NUMBER)), False)
    [(reason,)] = runs.rows("SELECT DISTINCT reason FROM answers WHERE state = 'invalid'")
    assert "3 of the requests (30.0%)" in text and reason in text and "--redo-invalid" in text


def test_a_plan_reuses_the_listing_of_a_pilot(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.runner.listing._SETTLED_SECONDS", 0)
    manifest = runs.manifest(prompts=5)
    runs.run(manifest, limit=2)
    monkeypatch.delattr("effortlab_harness.runner.listing._write_lines")
    plan = Project(manifest, runs.store).plan()
    assert (plan.cached, plan.to_send, plan.changes) == (2, 3, [])


def test_a_release_that_sends_an_effort_another_way_buys_nothing_again(runs, monkeypatch):
    manifest = runs.manifest(runs.model(efforts=["low"]), prompts=3)
    runs.run(manifest)
    monkeypatch.setattr(Chat, "level", lambda self, level: {"reasoning": {"effort": level}})
    monkeypatch.setattr(listing, "code_version", lambda: "the next release")
    with pytest.raises(InputError, match=r"old fields as effort_fields\.low"):
        runs.run(manifest)
    kept = runs.model(efforts=["low"], effort_fields={"low": {"reasoning_effort": "low"}})
    assert runs.run(runs.manifest(kept, prompts=3)).pending == 0
    assert runs.bought() == 3

import json
import signal
import sys
import time

import pytest

from effortlab_harness.dispatch.progress import live_runs
from effortlab_harness.runner.status import read_status
from effortlab_harness.simulator.server import Simulator
from effortlab_harness.store.layout import Layout
from tests.harness.run_fixture import NUMBER, wait_until
from tests.simulated import KEY, answers_its_prompt, write_manifest


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("effortlab_harness.dispatch.policy.LONGEST_BACKOFF_SECONDS", 0.02)


def calls(runs, provider):
    return [call for call in runs.ledger.calls if call.provider == provider]


@pytest.mark.parametrize("outage", ["overloaded", "reset"])
def test_an_outage_pauses_one_provider_and_costs_no_request_its_tries(runs, outage):
    runs.simulator.set_faults("openai", outage=outage)
    run = runs.run_aside(runs.manifest(runs.model("openai"), runs.model("gemini"), prompts=30))
    wait_until(lambda: runs.bought() == 30)

    def note():
        [status] = read_status(Layout(runs.store))
        return status.running and status.progress.models["openai"].note

    wait_until(note)
    assert "the provider is down" in note()
    before, started = len(calls(runs, "openai")), time.monotonic()
    time.sleep(1)
    assert len(calls(runs, "openai")) - before <= 1 + 3 * (time.monotonic() - started)
    runs.simulator.set_faults("openai", outage=None)
    assert run.result().counts["valid"] == 60
    assert runs.bought() == 60


def test_status_shows_a_large_run_that_is_going_beside_one_that_has_ended(runs, monkeypatch):
    layout = Layout(runs.store)

    def shown():
        return [(s.progress.run, s.running, s.simulated, s.budget_usd) for s in read_status(layout)]

    monkeypatch.setattr("effortlab_harness.runner.status.FLAGS_WHILE_RUNNING", 10)
    runs.simulator.set_faults("openai", outage="overloaded")
    priced = [runs.model(name, price={"input": 1, "output": 1}) for name in ("openai", "gemini")]
    runs.run_aside(runs.manifest(*priced, prompts=30, budget_usd=50.0))
    wait_until(lambda: any(run.pending == 30 for run in live_runs(layout).values()))
    assert shown() == [("test", True, True, 50.0)]

    (runs.folder / "other").mkdir()
    runs.run(write_manifest(runs.folder / "other", [runs.model()], prompts=1, name="other"))
    assert shown() == [("test", True, True, 50.0), ("other", False, True, None)]


def test_an_outage_that_outlasts_outage_hours_leaves_the_work_pending(runs):
    runs.simulator.set_faults(outage="server_error")
    progress = runs.run(runs.manifest(prompts=10, outage_hours=0.3 / 3600))
    assert "outage_hours" in progress.models["compatible"].note
    assert runs.states() == {"pending": 10}


def test_a_dead_replica_is_passed_over(runs):
    with Simulator(outage="reset") as dead:
        urls = [dead.base_url("compatible"), runs.simulator.base_url("compatible")]
        model = runs.model(base_url=urls, identity="pool", concurrency=4)
        assert runs.run(runs.manifest(model, prompts=150)).counts["valid"] == 150
    assert 0 < len(dead.ledger.calls) < 40


def test_faults_that_hit_every_request_stop_each_model_after_a_handful_of_calls(runs):
    runs.simulator.set_faults("openai", api_key="another")
    runs.simulator.set_faults("deepseek", empty_after=0)
    runs.simulator.set_faults("gemini", daily_requests=0)
    runs.simulator.set_faults("anthropic", forbidden="question")
    names = ["openai", "deepseek", "gemini", "anthropic"]
    models = [runs.model(name, concurrency=8) for name in [*names, "compatible"]]
    runs.run(runs.manifest(*models, prompts=50))
    assert runs.states() == {"pending": 200, "valid": 50}
    [status] = read_status(Layout(runs.store))
    for name in names:
        assert len(calls(runs, name)) <= 16
        assert status.progress.models[name].note


def test_requests_that_always_fail_are_rejected_and_the_next_run_tries_them_again(runs):
    runs.simulator.set_faults(poison="q3?", forbidden="q7?")
    manifest = runs.manifest(runs.model(concurrency=2), prompts=40)
    assert runs.run(manifest).pending == 0
    rejected = runs.rows("SELECT id FROM answers WHERE state = 'rejected' ORDER BY id")
    assert rejected == [("q3",), ("q7",)]
    runs.simulator.set_faults(poison=None, forbidden=None)
    runs.run(manifest)
    assert (runs.states(), runs.bought()) == ({"valid": 40}, 40)


def test_a_run_of_bad_requests_at_the_head_of_the_file_cannot_block_the_rest_for_good(runs):
    rows = [{"id": n, "prompt": f"{'bad' if n < 6 else 'good'} {n}"} for n in range(20)]
    (runs.folder / "p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    runs.simulator.set_faults(forbidden="bad")
    manifest = runs.manifest(runs.model(concurrency=1), prompts={"file": "p.jsonl"})
    assert runs.run(manifest).pending == 20
    runs.run(manifest)
    assert runs.states() == {"valid": 14, "rejected": 6}


def test_scattered_faults_lose_nothing_and_those_that_may_be_billed_are_counted(runs):
    rates = dict.fromkeys(["server_error", "reset", "dropped", "garbage"], 0.03)
    runs.simulator.set_faults(rates=rates)
    progress = runs.run(runs.manifest(runs.model("openai"), prompts=300))
    assert all(answers_its_prompt(*row) for row in runs.rows("SELECT id, text FROM answers"))
    [(possibly_billed,)] = runs.rows("SELECT count(unconfirmed_usd) FROM attempts")
    assert possibly_billed >= runs.ledger.repeats() > 0
    assert progress.unconfirmed_usd > 0


def test_a_silent_connection_ends_at_the_deadline(runs):
    runs.simulator.script("compatible", ["silent"])
    runs.run(runs.manifest(runs.model(timeout_seconds=1), prompts=1))
    assert runs.states() == {"valid": 1}
    assert runs.rows("SELECT 1 FROM attempts WHERE reason LIKE '%timeout_seconds'")


def test_a_model_that_gives_nothing_usable_is_stopped(runs):
    runs.answer = lambda *_: "no idea"
    model = runs.model(concurrency=4)
    progress = runs.run(runs.manifest(model, prompts=500, schema=NUMBER, reasks=0))
    assert 100 <= runs.bought() <= 104
    assert "usable" in progress.models["compatible"].note


def test_the_admission_gate_stops_a_model_that_breaks_the_contract(runs):
    runs.answer = lambda question, _: "no idea" if question.model == "bad" else None
    models = [runs.model(name=name, model=name) for name in ("good", "bad")]
    progress = runs.run(runs.manifest(*models, prompts=20, schema=NUMBER, admission_tasks=3))
    assert "admission gate" in progress.models["bad"].note
    assert runs.states() == {"valid": 20, "invalid": 3, "pending": 17}


def test_a_key_that_a_server_repeats_is_stored_nowhere(runs):
    runs.answer = lambda *_: f"Your key is {KEY}"
    runs.run(runs.manifest(runs.model("openai"), prompts=1))
    assert runs.rows("SELECT text FROM answers") == [("Your key is [API key]",)]
    assert KEY not in str(runs.rows("FROM attempts") + runs.rows("FROM runs"))


def test_a_nearly_full_disk_stops_the_sending(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.store.journal.SPARE_BYTES", 2**62)
    progress = runs.run(runs.manifest(prompts=5))
    assert "Free some space" in progress.models["compatible"].note
    assert (runs.bought(), progress.pending) == (0, 5)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_waits_for_the_replies_in_flight_and_exits_3(runs):
    runs.simulator.set_faults(latency_seconds=0.5)
    process = runs.spawn("run", runs.manifest(runs.model(concurrency=4), prompts=500))
    wait_until(lambda: runs.bought() >= 4)
    process.send_signal(signal.SIGTERM)
    assert "interrupted" in process.communicate()[1]
    assert process.returncode == 3
    assert runs.states()["valid"] == runs.bought() < 500


def test_calls_go_through_the_proxy_that_the_environment_names(runs, monkeypatch):
    # The simulator plays the proxy: it serves a request whose target is a whole URL.
    proxy, _, path = runs.simulator.base_url("compatible").rpartition("/")
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr("effortlab_harness.transport.network._LOOPBACK", "")
    with Simulator() as target:
        runs.run(runs.manifest(runs.model(base_url=target.base_url("compatible")), prompts=2))
    assert (runs.bought(), len(target.ledger.calls), path) == (2, 0, "v1")

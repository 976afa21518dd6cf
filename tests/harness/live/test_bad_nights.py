"""Faults of real gateways and providers, each judged by the simulator's own bill."""

import os
import signal
import sys
import time
from collections import Counter

import pytest

from effortlab_harness.runner.status import read_status
from effortlab_harness.store.layout import Layout
from tests.harness.run_fixture import NUMBER, wait_until
from tests.simulated import write_prompts

PRICE = {"input": 1, "output": 10}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("effortlab_harness.dispatch.policy.LONGEST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr("effortlab_harness.live.replicas.FIRST_PROBE_SECONDS", 0.01)
    monkeypatch.setattr("effortlab_harness.live.replicas.LONGEST_PROBE_SECONDS", 0.01)


def billed(runs):
    return sum(c.input_tokens + 10 * c.output_tokens for c in runs.ledger.charges) / 1e6


def most_purchases(runs):
    return max(Counter(charge.request for charge in runs.ledger.charges).values())


def failed_calls(runs):
    return runs.ledger.statuses.total() - runs.ledger.statuses[200]


@pytest.mark.parametrize(
    "faults", [{"rates": {"stream_cut": 1}}, {"streams": "ignored", "idle_seconds": 0.01}]
)
def test_a_call_that_is_always_cut_is_bought_four_times_and_once_more_in_the_next_run(runs, faults):
    runs.simulator.set_faults(latency_seconds=0.02, **faults)
    manifest = runs.manifest(runs.model(price=PRICE), prompts=3)
    assert runs.run(manifest).pending == 3
    assert (most_purchases(runs), runs.bought()) == (4, 12)
    [status] = read_status(Layout(runs.store))
    assert "each call may be billed" in status.progress.models["compatible"].note
    runs.run(manifest)
    assert runs.bought() == 15


def test_a_gateway_that_cuts_every_call_is_not_paid_for_the_whole_job(runs):
    runs.simulator.set_faults(rates={"stream_cut": 1})
    progress = runs.run(runs.manifest(runs.model(concurrency=4), prompts=500))
    assert "may be billed" in progress.models["compatible"].note
    assert runs.bought() < 40


def test_instant_resets_hold_none_of_the_cap(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.QUICKEST_BILLED_SECONDS", 2)
    runs.simulator.set_faults(outage="reset")
    run = runs.run_aside(runs.manifest(runs.model(price=PRICE), prompts=20, budget_usd=0.4))
    wait_until(lambda: failed_calls(runs) > 20 or run.done())
    runs.simulator.set_faults(outage=None)
    assert (run.result().pending, run.result().unconfirmed_usd) == (0, 0)


@pytest.mark.parametrize(
    ("delivery", "hidden"),
    [("live", 3000), ("live", 30_000), pytest.param("batch", 3000, marks=pytest.mark.slow)],
)
def test_the_cap_holds_when_reasoning_is_billed_beside_the_output_limit(runs, delivery, hidden):
    runs.simulator.set_faults(unbounded_tokens=hidden, latency_seconds=0.02)
    price = PRICE | {"batch_factor": 1}
    model = runs.model("gemini", price=price, max_output_tokens=1000, delivery=delivery)
    manifest = runs.manifest(model, prompts=100, budget_usd=1)
    for _ in range(2):
        assert "Raise budget_usd" in runs.run(manifest).models["gemini"].note
    assert 0.3 < billed(runs) <= 1


def test_a_late_502_counts_against_the_cap(runs):
    runs.simulator.script("compatible", ["late_error"] * 2)
    progress = runs.run(runs.manifest(runs.model(price=PRICE), prompts=2))
    assert runs.rows("SELECT count(unconfirmed_usd) FROM attempts WHERE status = 502") == [(2,)]
    assert progress.unconfirmed_usd + progress.models["compatible"].cost_usd >= billed(runs)


def test_a_brownout_rejects_no_good_row(runs):
    runs.simulator.set_faults(rates={"server_error": 0.35, "overloaded": 0.55})
    runs.run(runs.manifest(prompts=200))
    assert runs.states() == {"valid": 200}


def test_a_spell_of_404s_pauses_a_model_that_has_answered(runs):
    def vanish_once(question, rng):
        if runs.bought() == 10 and not failed_calls(runs):
            runs.simulator.set_faults(outage="not_found")

    runs.answer = vanish_once
    run = runs.run_aside(runs.manifest(runs.model(concurrency=2), prompts=30))
    wait_until(lambda: failed_calls(runs) > 40 or run.done())
    runs.simulator.set_faults(outage=None)
    assert run.result().counts["valid"] == 30


def test_a_model_that_stays_missing_is_stopped(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.BLIP_SECONDS", 0.2)
    runs.answer = lambda *_: runs.simulator.set_faults(outage="not_found")
    progress = runs.run(runs.manifest(runs.model(concurrency=1), prompts=30))
    assert "404" in progress.models["compatible"].note
    assert runs.states() == {"valid": 1, "pending": 29}


def test_a_model_that_goes_bad_in_mid_run_is_stopped_with_its_work_pending(runs):
    runs.answer = lambda *_: "no idea" if runs.bought() >= 50 else None
    manifest = runs.manifest(runs.model(concurrency=4), prompts=400, schema=NUMBER)
    assert "usable" in runs.run(manifest).models["compatible"].note
    assert runs.bought() < 180 and runs.states()["pending"] > 325
    runs.answer = lambda *_: None
    assert runs.run(manifest).pending == 0


@pytest.mark.parametrize("delivery", ["live", "batch"])
def test_a_schema_that_no_reply_meets_is_not_asked_for_twice(runs, delivery):
    runs.answer = lambda *_: "no idea"
    model = runs.model("openai", delivery=delivery, concurrency=4)
    progress = runs.run(runs.manifest(model, prompts=60, schema=NUMBER))
    assert "usable" in progress.models["openai"].note
    assert progress.pending > 35 and runs.bought() < 85


def test_scattered_invalid_rows_do_not_stop_a_batch_job(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.UNUSABLE_TASKS", 5)
    runs.answer = lambda question, _: "no idea" if question.user[-2] in "02468" else None
    runs.run(runs.manifest(runs.model("openai", delivery="batch"), prompts=30, schema=NUMBER))
    assert runs.states() == {"valid": 15, "invalid": 15}


@pytest.mark.slow
@pytest.mark.parametrize(("text", "sizes"), [("no idea", [5]), (None, [5, 35])])
def test_a_small_batch_goes_ahead_of_a_large_job(runs, monkeypatch, text, sizes):
    monkeypatch.setattr("effortlab_harness.batch.submit.LARGE_JOB_REQUESTS", 20)
    monkeypatch.setattr("effortlab_harness.batch.submit.FIRST_BATCH_TASKS", 5)
    monkeypatch.setattr("effortlab_harness.dispatch.policy.UNUSABLE_BEFORE_REASKS", 5)
    runs.answer = lambda *_: text
    runs.simulator.set_faults(batch_progress=0)
    manifest = runs.manifest(runs.model("openai", delivery="batch"), prompts=40, schema=NUMBER)
    for _ in range(2):
        assert "35 wait to see" in runs.run(manifest, detach=True).models["openai"].note
    runs.simulator.set_faults(batch_progress=1)
    runs.run(manifest)
    assert runs.rows("SELECT list(lines ORDER BY created_at) FROM batches") == [(sizes,)]


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", ["SIGHUP", "SIGTERM"])
def test_a_signal_and_a_closed_pipe_lose_no_reply_in_flight(runs, number):
    runs.simulator.set_faults(latency_seconds=11 if number == "SIGTERM" else 2)
    process = runs.spawn("run", runs.manifest(runs.model(concurrency=4), prompts=50))
    wait_until(lambda: runs.bought() >= 4)
    process.stderr.close()
    os.kill(process.pid, getattr(signal, number))
    assert process.wait() == 3
    assert runs.states()["valid"] == runs.bought()


@posix
@pytest.mark.slow
def test_a_second_signal_abandons_the_calls_in_flight(runs):
    runs.simulator.set_faults(rates={"silent": 1})
    process = runs.spawn("run", runs.manifest(runs.model(price=PRICE), prompts=2))
    wait_until(lambda: runs.bought() == 2)
    while process.poll() is None:
        process.terminate()
        time.sleep(1)
    assert runs.rows("SELECT count(unconfirmed_usd) FROM attempts") == [(2,)]


def test_a_check_that_exits_or_hangs_costs_that_request_only(runs, monkeypatch):
    monkeypatch.setattr("effortlab_harness.studies.prompts.checks.CHECK_SECONDS", 0.5)
    (runs.folder / "c.py").write_text(
        "import sys, time\n"
        "def check(reply, prompt):\n"
        "    if 'q1?' in prompt: sys.exit(0)\n"
        "    if 'q2?' in prompt: time.sleep(600)\n"
        "    return True\n"
    )
    prompts = {"file": write_prompts(runs.folder / "p.jsonl", 6).name, "check": "c.py:check"}
    runs.run(runs.manifest(prompts=prompts, reasks=0))
    assert runs.states() == {"valid": 4, "invalid": 2}
    assert runs.rows("SELECT reason FROM answers WHERE state = 'invalid' ORDER BY id") == [
        ("the check called exit(0)",),
        ("the check did not return within 0.5 seconds",),
    ]

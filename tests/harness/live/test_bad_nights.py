"""Faults of real gateways and providers, each judged by the simulator's own bill."""

import os
import signal
import sys
import time
from collections import Counter

import pytest

from effortlab_harness.runner.status import read_status
from effortlab_harness.store.layout import Layout
from tests.harness.desk import NUMBER, wait_until
from tests.simulated import write_prompts

PRICE = {"input": 1, "output": 10}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr("effortlab_harness.dispatch.policy.LONGEST_BACKOFF_SECONDS", 0.02)
    monkeypatch.setattr("effortlab_harness.live.replicas.FIRST_PROBE_SECONDS", 0.01)
    monkeypatch.setattr("effortlab_harness.live.replicas.LONGEST_PROBE_SECONDS", 0.01)


def billed(desk):
    return sum(c.input_tokens + 10 * c.output_tokens for c in desk.ledger.charges) / 1e6


def most_purchases(desk):
    return max(Counter(charge.request for charge in desk.ledger.charges).values())


def failed_calls(desk):
    return desk.ledger.statuses.total() - desk.ledger.statuses[200]


@pytest.mark.parametrize(
    "faults", [{"rates": {"stream_cut": 1}}, {"streams": "ignored", "idle_seconds": 0.01}]
)
def test_a_call_that_is_always_cut_is_bought_four_times_and_once_more_in_the_next_run(desk, faults):
    desk.simulator.set_faults(latency_seconds=0.02, **faults)
    manifest = desk.manifest(desk.model(price=PRICE), prompts=3)
    assert desk.run(manifest).pending == 3
    assert (most_purchases(desk), desk.bought()) == (4, 12)
    [status] = read_status(Layout(desk.store))
    assert "each call may be billed" in status.progress.models["compatible"].note
    desk.run(manifest)
    assert desk.bought() == 15


def test_a_gateway_that_cuts_every_call_is_not_paid_for_the_whole_job(desk):
    desk.simulator.set_faults(rates={"stream_cut": 1})
    progress = desk.run(desk.manifest(desk.model(concurrency=4), prompts=500))
    assert "may be billed" in progress.models["compatible"].note
    assert desk.bought() < 40


def test_instant_resets_hold_none_of_the_cap(desk, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.QUICKEST_BILLED_SECONDS", 2)
    desk.simulator.set_faults(outage="reset")
    run = desk.run_aside(desk.manifest(desk.model(price=PRICE), prompts=20, budget_usd=0.4))
    wait_until(lambda: failed_calls(desk) > 20 or run.done())
    desk.simulator.set_faults(outage=None)
    assert (run.result().pending, run.result().unconfirmed_usd) == (0, 0)


@pytest.mark.parametrize(
    ("delivery", "hidden"),
    [("live", 3000), ("live", 30_000), pytest.param("batch", 3000, marks=pytest.mark.slow)],
)
def test_the_cap_holds_when_reasoning_is_billed_beside_the_output_limit(desk, delivery, hidden):
    desk.simulator.set_faults(unbounded_tokens=hidden, latency_seconds=0.02)
    price = PRICE | {"batch_factor": 1}
    model = desk.model("gemini", price=price, max_output_tokens=1000, delivery=delivery)
    manifest = desk.manifest(model, prompts=100, budget_usd=1)
    for _ in range(2):
        assert "Raise budget_usd" in desk.run(manifest).models["gemini"].note
    assert 0.3 < billed(desk) <= 1


def test_a_late_502_counts_against_the_cap(desk):
    desk.simulator.script("compatible", ["late_error"] * 2)
    progress = desk.run(desk.manifest(desk.model(price=PRICE), prompts=2))
    assert desk.rows("SELECT count(unconfirmed_usd) FROM attempts WHERE status = 502") == [(2,)]
    assert progress.unconfirmed_usd + progress.models["compatible"].cost_usd >= billed(desk)


def test_a_brownout_rejects_no_good_row(desk):
    desk.simulator.set_faults(rates={"server_error": 0.35, "overloaded": 0.55})
    desk.run(desk.manifest(prompts=200))
    assert desk.states() == {"valid": 200}


def test_a_spell_of_404s_pauses_a_model_that_has_answered(desk):
    def vanish_once(question, rng):
        if desk.bought() == 10 and not failed_calls(desk):
            desk.simulator.set_faults(outage="not_found")

    desk.answer = vanish_once
    run = desk.run_aside(desk.manifest(desk.model(concurrency=2), prompts=30))
    wait_until(lambda: failed_calls(desk) > 40 or run.done())
    desk.simulator.set_faults(outage=None)
    assert run.result().counts["valid"] == 30


def test_a_model_that_stays_missing_is_stopped(desk, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.BLIP_SECONDS", 0.2)
    desk.answer = lambda *_: desk.simulator.set_faults(outage="not_found")
    progress = desk.run(desk.manifest(desk.model(concurrency=1), prompts=30))
    assert "404" in progress.models["compatible"].note
    assert desk.states() == {"valid": 1, "pending": 29}


def test_a_model_that_goes_bad_in_mid_run_is_stopped_with_its_work_pending(desk):
    desk.answer = lambda *_: "no idea" if desk.bought() >= 50 else None
    manifest = desk.manifest(desk.model(concurrency=4), prompts=400, schema=NUMBER)
    assert "usable" in desk.run(manifest).models["compatible"].note
    assert desk.bought() < 180 and desk.states()["pending"] > 325
    desk.answer = lambda *_: None
    assert desk.run(manifest).pending == 0


@pytest.mark.parametrize("delivery", ["live", "batch"])
def test_a_schema_that_no_reply_meets_is_not_asked_for_twice(desk, delivery):
    desk.answer = lambda *_: "no idea"
    model = desk.model("openai", delivery=delivery, concurrency=4)
    progress = desk.run(desk.manifest(model, prompts=60, schema=NUMBER))
    assert "usable" in progress.models["openai"].note
    assert progress.pending > 35 and desk.bought() < 85


def test_scattered_invalid_rows_do_not_stop_a_batch_job(desk, monkeypatch):
    monkeypatch.setattr("effortlab_harness.dispatch.policy.UNUSABLE_TASKS", 5)
    desk.answer = lambda question, _: "no idea" if question.user[-2] in "02468" else None
    desk.run(desk.manifest(desk.model("openai", delivery="batch"), prompts=30, schema=NUMBER))
    assert desk.states() == {"valid": 15, "invalid": 15}


@pytest.mark.slow
@pytest.mark.parametrize(("text", "sizes"), [("no idea", [5]), (None, [5, 35])])
def test_a_small_batch_goes_ahead_of_a_large_job(desk, monkeypatch, text, sizes):
    monkeypatch.setattr("effortlab_harness.batch.submit.LARGE_JOB_REQUESTS", 20)
    monkeypatch.setattr("effortlab_harness.batch.submit.FIRST_BATCH_TASKS", 5)
    monkeypatch.setattr("effortlab_harness.dispatch.policy.UNUSABLE_BEFORE_REASKS", 5)
    desk.answer = lambda *_: text
    desk.simulator.set_faults(batch_progress=0)
    manifest = desk.manifest(desk.model("openai", delivery="batch"), prompts=40, schema=NUMBER)
    for _ in range(2):
        assert "35 wait to see" in desk.run(manifest, detach=True).models["openai"].note
    desk.simulator.set_faults(batch_progress=1)
    desk.run(manifest)
    assert desk.rows("SELECT list(lines ORDER BY created_at) FROM batches") == [(sizes,)]


@posix
@pytest.mark.slow
@pytest.mark.parametrize("number", ["SIGHUP", "SIGTERM"])
def test_a_signal_and_a_closed_pipe_lose_no_reply_in_flight(desk, number):
    desk.simulator.set_faults(latency_seconds=11 if number == "SIGTERM" else 2)
    process = desk.spawn("run", desk.manifest(desk.model(concurrency=4), prompts=50))
    wait_until(lambda: desk.bought() >= 4)
    process.stderr.close()
    os.kill(process.pid, getattr(signal, number))
    assert process.wait() == 3
    assert desk.states()["valid"] == desk.bought()


@posix
@pytest.mark.slow
def test_a_second_signal_abandons_the_calls_in_flight(desk):
    desk.simulator.set_faults(rates={"silent": 1})
    process = desk.spawn("run", desk.manifest(desk.model(price=PRICE), prompts=2))
    wait_until(lambda: desk.bought() == 2)
    while process.poll() is None:
        process.terminate()
        time.sleep(1)
    assert desk.rows("SELECT count(unconfirmed_usd) FROM attempts") == [(2,)]


def test_a_check_that_exits_or_hangs_costs_that_request_only(desk, monkeypatch):
    monkeypatch.setattr("effortlab_harness.studies.prompts.checks.CHECK_SECONDS", 0.5)
    (desk.folder / "c.py").write_text(
        "import sys, time\n"
        "def check(reply, prompt):\n"
        "    if 'q1?' in prompt: sys.exit(0)\n"
        "    if 'q2?' in prompt: time.sleep(600)\n"
        "    return True\n"
    )
    prompts = {"file": write_prompts(desk.folder / "p.jsonl", 6).name, "check": "c.py:check"}
    desk.run(desk.manifest(prompts=prompts, reasks=0))
    assert desk.states() == {"valid": 4, "invalid": 2}
    assert desk.rows("SELECT reason FROM answers WHERE state = 'invalid' ORDER BY id") == [
        ("the check called exit(0)",),
        ("the check did not return within 0.5 seconds",),
    ]

import http.client
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from effortlab_harness.simulator.plain import plain_reply
from effortlab_harness.simulator.server import PROVIDERS, Simulator
from tests.harness.simulator.client import ROUTES, ask, body_for, call
from tests.simulated import MODELS


def content(reply):
    return reply.json()["choices"][0]["message"]["content"]


def test_each_provider_words_a_spent_quota_in_its_own_way():
    with Simulator(requests_per_minute=1) as simulator:
        first = {provider: ask(simulator, provider) for provider in PROVIDERS}
        second = {provider: ask(simulator, provider) for provider in PROVIDERS}
    assert simulator.ledger.statuses == {200: 5, 429: 5}
    assert first["openai"].headers["x-ratelimit-remaining-requests"] == "0"
    assert first["anthropic"].headers["anthropic-ratelimit-requests-limit"] == "1"
    assert second["openai"].json()["error"]["code"] == "rate_limit_exceeded"
    assert 0 < int(second["anthropic"].headers["retry-after"]) <= 60
    quota, retry = second["gemini"].json()["error"]["details"]
    assert "PerMinute" in quota["violations"][0]["quotaId"]
    assert 0 < float(retry["retryDelay"].removesuffix("s")) <= 60
    for silent in ("gemini", "deepseek"):
        assert not [name for name in second[silent].headers if "retry" in name or "limit" in name]


def test_openai_counts_the_output_limit_against_the_token_quota_and_gemini_does_not():
    with Simulator(tokens_per_minute=2001) as simulator:
        assert [ask(simulator, "openai").status for _ in range(2)] == [200, 429]
        assert [ask(simulator, "gemini").status for _ in range(2)] == [200, 200]
        assert "too large" in ask(simulator, "gemini", "long " * 2000).text


def test_anthropic_keeps_input_and_output_tokens_apart():
    with Simulator(tokens_per_minute=9000, output_tokens_per_minute=1) as simulator:
        first, second = (ask(simulator, "anthropic") for _ in range(2))
    assert first.headers["anthropic-ratelimit-input-tokens-limit"] == "9000"
    assert (first.status, second.status) == (200, 429) and "output tokens" in second.text


def test_an_account_runs_dry_with_each_providers_status():
    with Simulator(empty_after=1) as simulator:
        assert {ask(simulator, provider).status for provider in PROVIDERS} == {200}
        statuses = [ask(simulator, p).status for p in ("openai", "deepseek", "gemini", "anthropic")]
        assert statuses == [429, 402, 402, 402]
        simulator.set_faults(empty_after=None, daily_requests=1)
        assert "PerDay" in ask(simulator, "gemini").text
        assert "enforced_spend_limit_reached" in ask(simulator, "anthropic").text


def test_an_outage_strikes_one_provider_until_it_is_lifted():
    with Simulator() as simulator:
        simulator.set_faults("anthropic", outage="overloaded")
        assert [ask(simulator, name).status for name in ("anthropic", "openai")] == [529, 200]
        simulator.set_faults("anthropic", outage=None)
        assert ask(simulator, "anthropic").status == 200


def test_a_call_over_the_concurrency_cap_is_refused_and_a_silent_one_does_not_block_shutdown():
    with ThreadPoolExecutor(1) as pool:
        with Simulator(concurrency=1) as simulator:
            simulator.script("deepseek", ["silent"])
            waiting = pool.submit(ask, simulator, "deepseek")
            while not simulator.ledger.charges:
                time.sleep(0.01)
            assert ask(simulator, "deepseek").status == 429
        assert isinstance(waiting.exception(), ConnectionError)
    assert simulator.ledger.peak_in_flight == {"deepseek": 1}


def test_the_ledger_bills_a_reply_lost_on_the_way_back_but_not_a_call_never_served():
    with Simulator() as simulator:
        simulator.script("compatible", ["reset", "dropped", "server_error", "garbage"])
        for error in (http.client.RemoteDisconnected, http.client.IncompleteRead):
            with pytest.raises(error):
                ask(simulator, "compatible")
        assert ask(simulator, "compatible").status == 500
        garbage = ask(simulator, "compatible")
        assert ask(simulator, "compatible").status == garbage.status == 200
    assert "usage" not in garbage.text
    assert [charge.mishap for charge in simulator.ledger.charges] == ["dropped", "garbage", None]
    assert [made.status for made in simulator.ledger.calls] == [0, 0, 500, 200, 200]
    assert simulator.ledger.repeats() == 2


def test_answers_are_spoiled_as_scripted():
    with Simulator(answer=lambda question, rng: '{"a": 1}') as simulator:
        simulator.script("compatible", ["fenced", "malformed", "truncated", "empty", "blocked"])
        replies = [ask(simulator, "compatible") for _ in range(6)]
        replies.append(ask(simulator, "compatible", max_tokens=1))
    assert [(content(r), r.json()["choices"][0]["finish_reason"]) for r in replies] == [
        ('```json\n{"a": 1}\n```', "stop"),
        ('{"a"', "stop"),
        ('{"a"', "length"),
        ("", "stop"),
        ("", "content_filter"),
        ('{"a": 1}', "stop"),
        ('{"a"', "length"),
    ]


def test_a_poison_request_fails_alone_and_a_revision_renames_the_model():
    with Simulator(poison="hemlock") as simulator:
        assert [ask(simulator, "openai", "Try hemlock").status for _ in range(2)] == [500, 500]
        assert ask(simulator, "openai").json()["model"] == "simulated-gpt-5.6-luna"
        simulator.set_faults(revision="-2027", ignores_effort=True)
        reply = ask(simulator, "openai", reasoning={"effort": "high"}).json()
    assert (reply["model"], reply["reasoning"]["effort"]) == ("simulated-gpt-5.6-luna-2027", "none")


def test_random_faults_follow_the_seed():
    def statuses(seed):
        with Simulator(seed=seed, rates={"server_error": 0.3, "throttled": 0.3}) as simulator:
            return [ask(simulator, "compatible").status for _ in range(30)]

    assert statuses(1) == statuses(1) != statuses(2)
    assert set(statuses(1)) == {200, 429, 500}


def test_as_a_process_it_is_steered_over_http():
    command = [
        sys.executable,
        "-m",
        "effortlab",
        "simulate",
        "--faults",
        '{"outage": "overloaded"}',
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            url = json.loads(process.stdout.readline())["compatible"]
            control = url.removesuffix("/v1") + "/simulator"
            assert call(control, "/faults", {"outrage": None}).status == 400
            replies = [call(url, ROUTES["compatible"], body_for("compatible"))]
            call(control, "/faults", {"outage": None, "script": ["server_error"]})
            replies += [call(url, ROUTES["compatible"], body_for("compatible")) for _ in range(2)]
            charges = call(control, "/charges").json()
        finally:
            process.terminate()
    assert [reply.status for reply in replies] == [503, 500, 200]
    assert content(replies[-1]) == plain_reply("Hello", MODELS["compatible"], "none")
    assert [charge["batch"] for charge in charges] == [None]
